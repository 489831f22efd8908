#!/usr/bin/env bash
# Builds hosts h1, h2, … and keeps them until stdin closes. Usage: build.sh COUNT
#
# It must be the first process of new PID, network, mount and UTS namespaces, in a scratch folder.
# Then nothing outside changes, and the kernel removes everything when it ends.
#
# Host N logs in at 10.1.0.N, which its name stands for, and has 10.2.0.N and fd00::N for data.
# The controller is on the login network alone.
set -euo pipefail
((BASHPID == 1)) || { echo "error: this must have a PID namespace of its own" >&2 && exit 1; }

# ssh finds its files through the password file, and ip and sshd insist on /run.
mount -t tmpfs tmpfs /run
mkdir -p /run/sshd home/.ssh etc/ssh
printf '%s\n' "root:x:0:0::$PWD/home:/bin/sh" 'sshd:x:100:65534::/run/sshd:/bin/false' >etc/passwd
echo 'root:*:::::::' >etc/shadow
echo '127.0.0.1 localhost' >etc/hosts
for name in passwd shadow hosts ssh; do mount --bind "etc/$name" "/etc/$name"; done

ssh-keygen -q -t ed25519 -N '' -f home/.ssh/id_ed25519
ssh-keygen -q -t ed25519 -N '' -f etc/ssh/key
cp home/.ssh/id_ed25519.pub home/.ssh/authorized_keys
echo "* $(cat etc/ssh/key.pub)" >home/.ssh/known_hosts
printf '%s\n' 'HostKey /etc/ssh/key' 'StrictModes no' 'PidFile none' 'PasswordAuthentication no' \
  'Banner /etc/ssh/banner' >etc/ssh/sshd_config
: >etc/ssh/banner

ip link set lo up
for bridge in login data; do ip link add "$bridge" up type bridge; done
ip address add 10.1.0.254/24 dev login

for ((n = 1; n <= $1; n++)); do
  echo "10.1.0.$n h$n" >>etc/hosts
  ip netns add "h$n"
  ip -batch - <<END
link add login$n up master login type veth peer name login netns h$n
link add data$n up master data type veth peer name data netns h$n
END
  ip -netns "h$n" -batch - <<END
address add 10.1.0.$n/24 dev login
address add 10.2.0.$n/24 dev data
address add fd00::$n/64 dev data nodad
link set lo up
link set login up
link set data up
END
  # Clocks that lie days apart, in no order, spoil any figure that is made from two of them.
  clock=()
  [[ ! -e /proc/self/ns/time ]] || clock=(--time --monotonic $(((n * 5 % 9 + 1) * 100000)))
  : >"h$n.log"
  ip netns exec "h$n" unshare --uts "${clock[@]}" --fork \
    sh -c "hostname h$n && exec $(command -v sshd) -D -E '$PWD/h$n.log'" </dev/null >&2 &
done

for ((n = 1; n <= $1; n++)); do
  until grep -q 'Server listening' "h$n.log"; do
    ((SECONDS < 30)) || { cat "h$n.log" >&2 && exit 1; }
    sleep 0.01
  done
done
echo ready
read -r || true
