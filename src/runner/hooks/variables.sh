# shellcheck shell=sh disable=SC2154
# Names the hooks to Python and Node.js, beside whatever their variables hold.

case ${PYTHONPATH-} in
*"$orchestrate_hooks"*) ;;
*) export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$orchestrate_hooks/python" ;;
esac
case ${NODE_OPTIONS-} in
*"$orchestrate_hooks"*) ;;
*) export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }--require \"$orchestrate_hooks/node.cjs\"" ;;
esac
# These entries keep an editable install from leading back to the person's checkout.
case $PYTHONPATH in
*"${ORCHESTRATE_PYTHONPATH-}"*) ;;
*) export PYTHONPATH="$ORCHESTRATE_PYTHONPATH:$PYTHONPATH" ;;
esac
