#!/bin/sh
# Makes watch.png and report.png, beside this script, from a run of `orchestrate demo`.
# Needs tmux, Chromium and the font DejaVu Sans Mono.
#
#   cargo build && docs/screenshots.sh target/debug/orchestrate
set -eu
orchestrate=$(realpath "$(command -v "${1:-orchestrate}")")
docs=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
project=$work/demo/spend
export LC_ALL=C.UTF-8 TZ=UTC
unset NO_COLOR

terminal() { tmux -u -f /dev/null -S "$work/tmux" "$@"; }
trap 'terminal kill-server 2>/dev/null; rm -rf "$work"' EXIT

# await PATTERN leaves the first screen that shows it in $work/screen.
await() {
    until terminal capture-pane -p -e -N >"$work/screen" && grep -q "$1" "$work/screen"; do
        kill -0 "$demo"
        sleep 0.1
    done
}

# photograph PAGE WIDTH,HEIGHT SCALE NAME
photograph() {
    chromium --headless --no-sandbox --hide-scrollbars --disable-background-networking --disable-lcd-text \
        --user-data-dir="$work/chromium" --window-size="$2" --force-device-scale-factor="$3" \
        --screenshot="$docs/$4" "file://$1" >/dev/null 2>&1
}

# Turns tmux's colour codes into HTML.
page() {
    cat <<'HTML'
<!doctype html><meta charset="utf-8"><style>
html { background: #16181d }
pre { margin: 14px; color: #dfe3ea; font: 14px/16px "DejaVu Sans Mono", monospace }
.b1 { font-weight: bold } .d1 { opacity: .58 }
.c1 { color: #f47067 } .c2 { color: #6bc46d } .c3 { color: #e3b341 } .c6 { color: #56c8d8 }
</style>
HTML
    sed 's/&/\&amp;/g; s/</\&lt;/g' | awk -F '\033\\[' 'BEGIN { printf "<pre><span>" } {
        printf "%s", $1
        for (i = 2; i <= NF; i++) {
            end = index($i, "m")
            count = split(substr($i, 1, end - 1), codes, ";")
            for (j = 1; j <= count; j++) {
                if (codes[j] == 0) bold = dim = colour = 0
                else if (codes[j] == 1) bold = 1
                else if (codes[j] == 2) dim = 1
                else if (codes[j] == 38) colour = codes[j += 2]
                else if (codes[j] == 39) colour = 0
            }
            printf "</span><span class=\"b%d d%d c%d\">%s", bold, dim, colour, substr($i, end + 1)
        }
        print ""
    }'
}

"$orchestrate" demo --dir "$work/demo" --pace 3s >"$work/demo.log" 2>&1 &
demo=$!
until [ -s "$project/.orchestrate/demo/state.json" ]; do
    kill -0 "$demo"
    sleep 0.1
done
terminal new-session -d -x 104 -y 27 -c "$project" "$orchestrate" watch
await 'waits for reports/money'
terminal send-keys g Down Tab
await 'What I did'
await 'export .*attempt 2'
page <"$work/screen" >"$work/watch.html"
wait "$demo"

photograph "$work/watch.html" 906,460 1.5 watch.png
photograph "$project/.orchestrate/demo/report.html" 1100,1130 1 report.png
