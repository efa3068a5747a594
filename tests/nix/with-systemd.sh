#!/usr/bin/env bash
# with-systemd.sh SHARE COMMAND...: boots the machine's systemd and journald as PID 1 of private
# namespaces, runs COMMAND there, and removes it all. SHARE is at /mnt, and SHARE/units are the units.
#
# The root is a throwaway overlay, /proc/sys and /sys are read-only, there is no network, and none
# of the machine's own units is loaded. Outside there is only a folder and an empty cgroup. Needs root.
set -euo pipefail

write_base_units() {
  local target
  for target in sysinit basic timers sockets shutdown local-fs time-set time-sync multi-user; do
    printf '[Unit]\nDescription=%s\n' "$target" >"$target.target"
  done
  printf '%s\n' '[Unit]' 'Wants=systemd-journald.service basic.target' After=systemd-journald.service >sandbox.target
  printf '%s\n' '[Unit]' DefaultDependencies=no '[Socket]' ListenDatagram=/run/systemd/journal/socket \
    ListenStream=/run/systemd/journal/stdout SocketMode=0666 PassCredentials=yes >systemd-journald.socket
  printf '%s\n' '[Unit]' DefaultDependencies=no {Requires,After}=systemd-journald.socket \
    '[Service]' Type=notify ExecStart=/lib/systemd/systemd-journald StandardOutput=null >systemd-journald.service
}

boot() {
  local work=$1 share=$2
  mount -t tmpfs tmpfs "$work"
  mkdir "$work"/{upper,work,root}
  mount -t overlay overlay -o "lowerdir=/,upperdir=$work/upper,workdir=$work/work" "$work/root"
  cd "$work/root"
  mount -t proc proc proc
  # PID 1 would otherwise raise the machine's own limits.
  mount -o bind,ro proc/sys proc/sys
  mount -t sysfs -o ro sysfs sys
  mount -t cgroup2 cgroup2 sys/fs/cgroup
  for folder in run dev srv home; do mount -t tmpfs -o mode=755 tmpfs "$folder"; done
  mount -t tmpfs -o mode=1777 tmpfs tmp
  cp -a /dev/{null,zero,full,random,urandom,tty} dev/
  mkdir dev/{pts,shm} run/units
  mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
  ln -s pts/ptmx dev/ptmx
  ln -s /proc/self/fd dev/fd
  mount -o bind,ro "$share" mnt
  rm -rf etc/machine-id var/log/journal
  tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
  printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n' >etc/systemd/journald.conf
  (cd run/units && write_base_units && cp -r "$share"/units/. .)

  mkdir .old
  pivot_root . .old
  umount -l /.old
  exec setpriv --bounding-set -sys_time,-sys_module,-sys_boot,-sys_rawio,-audit_control,-audit_read,-syslog,-wake_alarm \
    env -i container=sandbox SYSTEMD_UNIT_PATH=/run/units:/run/systemd/transient \
    SYSTEMD_GENERATOR_PATH=/nonexistent SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/nonexistent \
    /lib/systemd/systemd --system --unit=sandbox.target --log-target=journal
}

if [[ $1 == --boot && $$ == 1 ]]; then boot "${@:2}"; fi

share=$(realpath "$1")
shift
cgroups=$(findmnt -fnt cgroup2 -o TARGET) || { echo "FAIL: cgroup2 is not mounted" >&2; exit 1; }
work=$(mktemp -d)
cgroup=$cgroups$(sed -n 's/^0:://p' /proc/self/cgroup)/forkpress-${work##*/}
mkdir "$cgroup"
parent='' init=''
# shellcheck disable=SC2317 # The trap calls it.
clean_up() {
  # The death of PID 1 ends every process in its namespace.
  kill -KILL "${init:-$parent}" 2>/dev/null || true
  wait 2>/dev/null
  find "$cgroup" -depth -type d -exec rmdir {} +
  rm -f "$work.log"
  rmdir "$work"
}
trap clean_up EXIT
(
  echo "$BASHPID" >"$cgroup/cgroup.procs"
  exec unshare --pid --fork --kill-child --mount --propagation private --cgroup --net --uts --ipc \
    bash "$0" --boot "$work" "$share"
) </dev/null >"$work.log" 2>&1 &
parent=$!

inside() {
  nsenter -t "$init" --mount --pid --net --uts --ipc --root --wd \
    env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin SYSTEMD_PAGER= "$@"
}
for _ in {1..600}; do
  sleep 0.1
  init=$(pgrep -P "$parent") || continue
  # Until PID 1 is systemd, its root may still be the machine's.
  if [[ $(<"/proc/$init/comm") == systemd ]] && inside systemctl -q is-active sandbox.target 2>/dev/null; then
    inside "$@"
    exit
  fi
done
echo "FAIL: systemd did not start" >&2
cat "$work.log" >&2
exit 1
