//! Format 2. A field that is added later must be one that may be left out.
//!
//! Plans and tasks are stored as plan files have them, and what a keeper also sees as its job's files have it.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::macros::{is_default, record, variants};
use crate::agent::Kind;
use crate::git::{Oid, Rev};
use crate::run::*;
use crate::settings::{Agents, Limits, Settings};

/// One line of the journal.
#[derive(Serialize)]
pub struct JournalLine<'a> {
    /// On the first line only.
    #[serde(rename = "formatVersion", skip_serializing_if = "is_default")]
    pub format_version: Option<u32>,
    #[serde(rename = "at")]
    pub at: Timestamp,
    #[serde(rename = "event")]
    pub event: &'a str,
    /// How many bytes of the journal were known to be on disk when this line was written, if no earlier line says so.
    #[serde(rename = "synced", skip_serializing_if = "is_default")]
    pub synced: Option<u64>,
    #[serde(rename = "notes", skip_serializing_if = "<[Note]>::is_empty")]
    pub notes: &'a [Note],
    #[serde(rename = "set")]
    pub set: &'a Changes,
}

/// The records of the line that starts at `offset`.
pub fn read(line: &[u8], offset: u64) -> serde_json::Result<Changes> {
    #[derive(Deserialize)]
    struct Set {
        #[serde(default)]
        synced: u64,
        set: Changes,
    }
    let Set { synced, set } = serde_json::from_slice(line)?;
    if synced > offset {
        return Err(de::Error::custom(format!("{} bytes are missing before it", synced - offset)));
    }
    Ok(set)
}

/// Whether this line shows that the byte at `offset` had been synced.
pub fn vouches_for(line: &serde_json::Value, offset: u64) -> bool {
    line["synced"].as_u64().is_some_and(|synced| synced > offset)
}

/// What led to a line. It is for people, and is not read back.
pub fn event_name(event: &Event) -> &'static str {
    match event {
        Event::Started { .. } => "started",
        Event::Resettled(_) => "resettled",
        Event::Relocated { .. } => "relocated",
        Event::Tick => "tick",
        Event::Andon(_) => "andon",
        Event::LowDisk(_) => "disk",
        Event::Asked(..) => "asked",
        Event::Invited(..) => "invited",
        Event::Placed(_) => "placed",
        Event::Cluster(_) => "cluster",
        Event::Ended(..) => "ended",
        Event::Git(GitOp::Inspect { .. }, _) => "inspected",
        Event::Git(GitOp::Replay { .. }, _) => "replayed",
        Event::Git(GitOp::Compare { .. }, _) => "compared",
        Event::Git(GitOp::Merge { .. }, _) => "merged",
        Event::Git(GitOp::MoveRef { .. }, _) => "ref-moved",
        Event::Request(..) => "request",
        Event::Edited(..) => "edited",
        Event::OutsideChange(_) => "outside-change",
    }
}

/// A table's rows are pairs of a key and a record, or of a key and `null` for one that is removed.
impl<K: Serialize, V: Serialize> Serialize for Rows<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for Rows<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|rows: Vec<(K, Option<V>)>| Rows(rows.into_iter().collect()))
    }
}

record!(Changes {;
    "config": config, "run": run, "nodes": nodes, "specs": specs, "tasks": tasks, "plans": plans,
    "proposals": proposals, "decisions": decisions, "branches": branches, "checks": checks, "results": results,
    "jobs": jobs, "conversations": conversations, "unsaved": unsaved, "spending": spending, "held": held,
    "delays": delays, "mailboxes": mailboxes, "notifications": notifications, "questions": questions,
    "defects": defects, "attention": attention, "responses": responses,
});

record!(RunConfig {
    "slug": slug, "goal": goal, "base": base, "home": home, "created": created, "settings": settings;
    "baseBranch": base_branch, "gitDir": git_dir, "checkout": checkout, "tickets": tickets,
});
record!(Ticket { "number": number, "title": title; });
record!(Settings {
    "cast": agents, "mode": mode, "verifiers": verifiers, "executor": executor, "slurm": slurm, "replan": replan,
    "limits": limits, "sandbox": sandbox, "workspace": workspace;
    "fullAuthority": full_authority, "panes": panes, "network": network, "passEnv": pass_env, "writable": writable,
    "grants": grants, "protect": protect, "notify": notify, "testReports": test_reports,
    "knownFailures": known_failures, "earlyStart": early_start, "solo": solo, "commits": commits,
});
record!(Agents {
    "planner": planner, "worker": worker, "verifier": verifier;
    "fallback": fallback, "lastAttemptModel": last_attempt_model, "offer": offer,
});
record!(Limits {
    "jobs": jobs, "maxSessions": max_sessions, "timeout": timeout, "idleTimeout": idle_timeout,
    "checkTimeout": check_timeout, "maxWait": max_wait, "weeklyLimit": weekly_limit, "minFreeMb": min_free_mb;
    "checkJobs": check_jobs, "budget": budget, "budgetGiven": budget_given, "maxDepth": max_depth, "until": until,
});
record!(RunState {;
    "status": status, "halt": halt, "probed": probed, "approved": approved, "badEdit": bad_edit, "grants": grants,
    "andon": andon, "lowDisk": low_disk, "resultHeld": result_held, "hasSetup": has_setup, "ended": ended,
});
record!(Halt { "cause": cause, "text": text; });
variants!(Cause {
    "asked": Asked, "person": Person, "sessions": Sessions, "budget": Budget, "deadline": Deadline,
    "provider": Provider, "machine": Machine, "refused": Refused,
});
record!(Note { "at": at, "tone": tone, "text": text; "task": task });
variants!(Tone { "plain": Plain, "good": Good, "bad": Bad, "attention": Attention });

record!(Node {; "path": path, "parent": parent, "revision": revision, "implicit": implicit });
record!(Task {
    "kind": kind;
    "phase": phase, "moved": moved, "retries": retries, "handoff": handoff, "rejection": rejection,
    "interrupted": interrupted, "approval": approval, "modelUnknown": model_unknown, "began": began, "ended": ended,
});
variants!(TaskKind { "worker": Worker(Worker), "verifier": Verifier(Verifier), "planner": Planner(Scope) });
record!(Worker {;
    "work": work, "from": from, "start": start, "catchUp": catch_up, "carries": carries, "conflicted": conflicted,
    "refusals": refusals, "unresolved": unresolved, "leftOut": left_out,
    "replayFrom": replay_from, "relanding": relanding, "attached": attached, "round": round, "evidence": evidence,
});
record!(Relanding { "commit": commit, "from": from; "byPerson": is_persons, "objection": objection });
variants!(Closed { "passed": Passed(Vec<String>), "gave-up": GaveUp(Rejection) });
record!(Verifier {; "judged": judged, "verdict": verdict, "earlier": earlier, "audits": audits });
record!(Scope {;
    "from": from, "start": start, "behind": behind, "faults": faults, "noPlanner": no_planner, "merging": merging,
    "accepted": accepted, "order": order, "closed": closed, "evidence": evidence,
});
record!(Evidence {;
    "noChange": no_change, "changedTests": changed_tests, "changedProtected": changed_protected, "measured": measured,
    "removals": removals, "subject": subject,
});
variants!(Phase {
    "pending": Pending, "running": Running, "open": Open,
    "asking": Asking { "succeeded": succeeded as bool },
    "waiting": Waiting { "work": work as Rev, "gaveUp": gave_up as Option<Rejection> },
    "checking": Checking { "work": work as Rev, "passed": passed as Vec<String> },
    "verifying": Verifying { "work": work as Rev },
    "unjudged": Unjudged { "work": work as Rev },
    "queued": Queued { "work": work as Rev, "early": early as Option<Early> },
    "landing": Landing { "work": work as Rev, "early": early as Option<Early>, "commit": commit as Oid },
    "landed": Landed { "commit": commit as Oid },
    "failed": Failed, "blocked": Blocked, "dropped": Dropped,
});
variants!(Early { "open": Open, "verifying": Verifying });
variants!(Approval { "unasked": Unasked, "asked": Asked, "given": Given });
variants!(Retry {
    "attempt": Attempt, "conflict": Conflict, "invalid-plan": InvalidPlan, "no-progress": NoProgress,
    "incomplete": Incomplete,
});
record!(Rejection { "reason": reason; "quoted": quoted, "evidence": evidence });
record!(Spending {; "spent": spent, "limit": limit, "setAside": is_set_aside, "forVerifiers": for_verifiers });
record!(Held {; "lane": lane, "resources": resources, "turn": turn });

record!(ScopePlan {; "fields": fields, "revisions": revisions, "phases": phases });
record!(Proposal { "scope": scope, "revision": revision, "source": source; });
record!(Revision {; "plan": plan, "faults": faults, "starts": starts });
variants!(Source {
    "file": File,
    "edit": Edit { "beforeApproval": before_approval as bool },
    "planner": Planner { "job": job as JobId, "close": close as Option<Close> },
});
record!(Close { "status": status, "gist": gist; });
record!(PlannerDecision { "scope": scope, "at": at, "decision": decision; });
record!(DefectReport { "task": task, "text": text; "serious": is_serious, "mendedBy": mended_by });
record!(Question { "task": task, "text": text; "assignee": assignee, "answer": answer });
record!(Reply { "by": by, "text": text; });
variants!(Author { "person": Person, "planner": Planner, "engine": Engine });
record!(Mailbox {;
    "posted": posted, "urgent": urgent, "read": read, "messages": messages, "answered": answered, "told": told,
});
variants!(Notification {
    "task": Task(TaskId), "question": Question(QuestionId), "answer": Answer(QuestionId), "message": Message(String),
    "notice": Notice(Rejection),
});

record!(Branch { "tip": tip; "landing": landing, "green": green, "offered": offered, "delivered": delivered });
record!(Landing { "tip": tip, "tasks": tasks; });
record!(Check { "command": command; "byPerson": by_person, "expectRed": expect_red });
record!(CheckResult {
    "passed": passed, "ending": ending, "output": output; "fresh": fresh, "reds": reds, "runs": runs, "tests": tests,
});

record!(Job {
    "name": name, "task": task, "kind": kind, "slot": slot, "port": port, "rev": rev, "issued": issued;
    "merge": merge, "grants": grants, "cancelled": cancelled, "end": end,
});
variants!(JobKind {
    "session": Session(Box<Session>),
    "checks": Checks {
        "purpose": purpose as Purpose, "commands": commands as Vec<String>, "freshness": freshness as Freshness
    },
});
variants!(Purpose {
    "probe": Probe, "scope": Scope, "task": Task, "measure": Measure, "control": Control, "setup": Setup,
});
variants!(Freshness { "warm": Warm, "fresh": Fresh, "empty-cache": EmptyCache });
record!(Session {
    "role": role, "agent": agent;
    "continues": continues, "reservation": reservation, "notifications": notifications, "moves": moves, "asked": asked,
});
variants!(Cancel { "pause": Pause, "void": Void });
record!(JobSummary {
    "began": began, "ended": ended, "result": result;
    "finished": finished, "counted": counted, "usage": usage, "work": work,
});
record!(Conversation { "kind": kind, "id": id, "slot": slot; "used": used, "lastJob": last_job, "open": open });
variants!(JobOutput {
    "handoff": Handoff(JobId), "failure": Failure(JobId), "check": Check(JobId, usize), "setup": Setup(JobId),
});
variants!(Unavailable { "provider": Provider(Kind, Option<String>), "machine": Machine(TaskId) });
record!(Delay { "why": why, "since": since, "until": until; "failures": failures, "probe": probe });
