# shellcheck shell=bash disable=SC2154
# The parts of bench-peers that measure the gRPC server. That script sets the variables.
# SHAPES ("4x64 16x16 128x1") gives the connections, and the calls under way on each.

tonic_peer=$tools/tonic/release/tonic-peer
# With one endpoint a server would not look at the metadata.
endpoints=(default other)
max_ongoing=5
max_queued=1000

# Usage: load_with_h2load PATH REQUEST_FILE REPLY_BYTES SHAPE CONTENDER
# Prints thousands of calls a second, and the server's CPU for each in µs.
load_with_h2load() (
  command=("$ringlab" serve grpc --backend "$5" --cpus "$server_cpu" --state "$scratch/state")
  [[ $5 != tonic ]] || command=("$tonic_peer" "$max_ongoing" "$max_queued" "${endpoints[@]}")
  : >"$scratch/server"
  taskset -c "$server_cpu" "${command[@]}" >"$scratch/server" 2>&1 &
  server=$!
  trap 'kill "$server" 2>/dev/null; wait' EXIT
  for _ in {1..100}; do
    address=$(sed -n 's/^listening on //p' "$scratch/server")
    [[ $address ]] && break
    sleep 0.05
  done
  [[ $address ]] || fail "$5 did not listen: $(cat "$scratch/server")"

  ticks() { awk '{ sub(/.*\) /, ""); print $12 + $13 }' "/proc/$server/stat"; }
  before=$(ticks)
  taskset -c "$client_cpu" h2load -c "${4%x*}" -m "${4#*x}" -D "$seconds" -d "$2" \
    -H 'content-type: application/grpc' -H 'te: trailers' -H 'application: default' \
    "http://$address$1" >"$scratch/h2load"
  used=$(($(ticks) - before))
  kill "$server"
  wait "$server" || fail "$5 failed: $(cat "$scratch/server")"
  trap - EXIT

  # h2load sees HTTP's status, which is 200 for a failed call too. But only a good call has a body,
  # and the server says how its calls ended. Those under way at the end are not counted.
  jq -ern --rawfile load "$scratch/h2load" --rawfile server "$scratch/server" \
    --argjson size "$3" --argjson cpu "$((used * 1000000 / $(getconf CLK_TCK)))" '
    def number($pattern): match($pattern).captures[0].string | gsub(","; "") | tonumber;
    ($load | number("(\\d+) succeeded")) as $good
    | if $good > 0 and $good == ($load | number("(\\d+) done"))
        and ($load | number("\\((\\d+)\\) data")) >= $good * $size
        and ($server | number("\\bok ([\\d,]+)") >= $good)
        and ($server | test("(failed|rejected|timed out) [1-9]") | not)
      then "\(($load | number("([\\d.]+) req/s")) / 1000), \($cpu / $good)"
      else null end
  ' || fail "calls to $5 failed: $(cat "$scratch/h2load" "$scratch/server")"
)

# Usage: compare_with_tonic PATH REQUEST REPLY_BYTES. Both sizes include gRPC's prefix.
compare_with_tonic() {
  local shapes shape title
  read -ra shapes <<<"${SHAPES:-4x64 16x16 128x1}"
  printf %b "$2" >"$scratch/request"
  for shape in "${shapes[@]}"; do
    take_turns tonic load_with_h2load "$1" "$scratch/request" "$3" "$shape"
    title="${1##*/}, ${shape%x*} connections with ${shape#*x} under way on each"
    tabulate "$title: thousands of calls a second (goal: at least 1.5)" tonic 0
    tabulate "$title: server CPU for each call in µs" tonic 1
  done
}

part_grpc() {
  local name
  "$root/scripts/need" h2load=nghttp2-client
  "${CARGO:-cargo}" build --quiet --release --locked --target-dir "$tools/tonic" \
    --manifest-path "$root/workloads/peers/tonic/Cargo.toml"
  for name in "${endpoints[@]}"; do
    "$ringlab" endpoints set "$name" --route "/$name" --state "$scratch/state" \
      --max-ongoing-requests "$max_ongoing" --max-queued-requests "$max_queued" \
      >"$scratch/log" 2>&1 || fail "ringlab endpoints set: $(cat "$scratch/log")"
  done
  compare_with_tonic /grpc.health.v1.Health/Check '\0\0\0\0\0' 7
  # name: "bar", foo: "foo", num: 30
  compare_with_tonic /ray.serve.UserDefinedService/__call__ \
    '\0\0\0\0\x0c\x0a\x03bar\x12\x03foo\x18\x1e' 12
}

# Five places and 5 ms make a capacity of 1,000 calls a second.
overload() {
  case $1 in
    capacity) echo 1000 ;;
    *) trial admission --backend "$1" --cpus "$server_cpu" --client-cpus "$client_cpu" \
      --duration "${seconds}s" --rate 3000 --arrivals poisson --service-time 5ms \
      --max-ongoing-requests 5 --max-queued-requests 10 | jq -e .metrics.replies_per_s ;;
  esac
}

part_overload() {
  compare 'gRPC at three times capacity: good replies a second (goal: over 0.95)' capacity overload
}
