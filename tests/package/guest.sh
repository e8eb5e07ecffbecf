# shellcheck shell=bash
# What the scripts that run in a guest begin with.
set -Eeuo pipefail
exec </dev/null >/dev/console 2>&1
trap 'echo "line $LINENO of $0 failed: $BASH_COMMAND"; journalctl --no-pager -n 30 -u orch' ERR

eventually() {
    local deadline=$((SECONDS + 300))
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || { echo "not within five minutes: $*"; "$@" || true; return 1; }
        sleep 1
    done
}

agent() { systemctl show --value -p MainPID orch; }
node_is_ready() { orch node status | grep -w ready >/dev/null; }
has_logged() { [[ $(orch alloc logs -job "$1" | tail -n 1) == "$2" ]]; }

# outlives JOB COMMAND...: the command replaces the agent, and the job's task runs on. That logs "began" once, and then
# what is written to its file local/told.
outlives() {
    local before
    before=$(agent)
    echo "==> $1 outlives ${*:2}"
    "${@:2}"
    echo "${*:2}" >>"$(echo /var/lib/orch/alloc/*/"$1"/local/told)"
    eventually has_logged "$1" "${*:2}"
    [[ $(agent) != "$before" && $(orch alloc logs -job "$1" | grep -c began) == 1 ]]
}
