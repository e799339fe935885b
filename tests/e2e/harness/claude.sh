#!/bin/sh
# The scripted agent in the guise of `claude`, for tests that need cost, conversations or a provider's errors.
# A session costs $COST (1 USD by default). Like the real one, it reports its conversation's running total.
#
#   $CONVERSATION  the id of the conversation, new or continued
#   $ALLOWANCE     the most that the session may spend, if there is a limit

if [ "$1" = auth ]; then
    printf '{"loggedIn":true%s}\n' "${ANTHROPIC_API_KEY:+,\"apiKeySource\":\"ANTHROPIC_API_KEY\"}"
    exit
fi
CONVERSATION=talk-$$ ALLOWANCE=
while [ $# -gt 0 ]; do
    case $1 in
    --resume) CONVERSATION=$2 ;;
    --max-budget-usd) ALLOWANCE=$2 ;;
    esac
    shift
done

# result FIELDS COST prints the last event.
result() {
    echo "$2" >>"$STAGE/$CONVERSATION"
    total=$(awk '{ sum += $1 } END { print sum }' "$STAGE/$CONVERSATION")
    printf '{"type":"result",%s,"modelUsage":{"model":{"costUSD":%s}}}\n' "$1" "$total"
}
# refuse ERROR ends the session with a provider's error, and give_up REASON with one of the CLI's own.
refuse() {
    printf '{"type":"assistant","error":"%s","message":{}}\n' "$1"
    give_up api_error
}
give_up() {
    result "\"is_error\":true,\"terminal_reason\":\"$1\"" "${2:-0}"
    exit 1
}

printf '{"type":"system","subtype":"init","session_id":"%s"}\n' "$CONVERSATION"
if [ -n "$ALLOWANCE" ] && awk "BEGIN { exit !($ALLOWANCE < ${COST:-1}) }"; then
    give_up budget_exhausted "$ALLOWANCE"
fi
# shellcheck source=/dev/null
(. "$STAGE/agent.sh") && result '"is_error":false' "${COST:-1}"
