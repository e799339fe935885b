#!/bin/sh
# Usage: cluster.sh COMMAND...
#
# Runs COMMAND, as root, beside a real Slurm with the nodes n1 and n2. The cluster has a network and a process table
# of its own, so it reaches nothing, and its last process ends with the command.
#
#   $CLUSTER        its directory, with ctld.pid, n1.pid, n2.pid, and the logs
#   $CLUSTER/login  lines of `export NAME=value`: the environment that a login on a node gives
#   $NODE_CPUS      how many jobs fit on a node (4)
set -eu

if [ $$ != 1 ]; then
    CLUSTER=$(mktemp -d)
    export CLUSTER
    trap 'rm -rf "$CLUSTER"' EXIT
    unshare --net --uts --pid --fork --kill-child --mount-proc sh "$0" "$@"
    exit
fi

export PATH="$PATH:/usr/sbin:/sbin" SLURM_CONF="$CLUSTER/slurm.conf"
hostname localhost
ip link set lo up
# With 127.0.0.1 as its only address, a machine resolves no name for Slurm.
ip address add 127.0.0.2/8 dev lo

chmod 755 "$CLUSTER"
mkdir "$CLUSTER/ctld" "$CLUSTER/n1" "$CLUSTER/n2"
echo "export HOME=$CLUSTER" >"$CLUSTER/login"
printf '#!/bin/sh\ncat %s/login\n' "$CLUSTER" >"$CLUSTER/prolog"
chmod +x "$CLUSTER/prolog"

cat >"$SLURM_CONF" <<END
ClusterName=orchestrate
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$CLUSTER/munge.socket
MailProg=/bin/true
MpiDefault=none

StateSaveLocation=$CLUSTER/ctld
SlurmctldPidFile=$CLUSTER/ctld.pid
SlurmctldLogFile=$CLUSTER/ctld.log
SlurmdSpoolDir=$CLUSTER/%n
SlurmdPidFile=$CLUSTER/%n.pid
SlurmdLogFile=$CLUSTER/%n.log

# No cgroups, and as many processors as we say.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog=$CLUSTER/prolog
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU

# Jobs start at once, a dead node is noticed soon, and no job is forgotten.
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdTimeout=15
MessageTimeout=5
MinJobAge=3600

NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7001 CPUs=${NODE_CPUS:-4}
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7002 CPUs=${NODE_CPUS:-4}
PartitionName=agents Nodes=n1,n2 Default=YES
END

mungekey --create --keyfile "$CLUSTER/munge.key"
munged --force --socket "$CLUSTER/munge.socket" --key-file "$CLUSTER/munge.key" \
    --pid-file "$CLUSTER/munge.pid" --seed-file "$CLUSTER/munge.seed" --log-file "$CLUSTER/munge.log"
slurmctld
slurmd -N n1
slurmd -N n2

give_up=$(($(date +%s) + 60))
until [ "$(sinfo --noheader --states=idle --format=%D)" = 2 ]; do
    if [ "$(date +%s)" -gt $give_up ]; then
        tail "$CLUSTER"/*.log >&2
        exit 1
    fi
    sleep 0.2
done
"$@"
