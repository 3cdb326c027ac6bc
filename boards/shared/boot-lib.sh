# Shared code for the boot hooks of the A/B boards. It finds the slots, and keeps the boot state that the bootloader's script reads.
# It needs a shell, and tr, grep, dd, cat, mv, tail and sleep. The busybox versions of these tools are enough.
#
# The state is one of four words. Each word names both slots, so that one corrupt byte cannot turn one state into another:
#
#   boot-a-not-b   boot-b-not-a   the first slot in the word is the default
#   try-a-else-b   try-b-else-a   the bootloader resets the state to boot the second slot, and then boots the first slot once
#
# The partitions bootstate-1 and bootstate-2 each begin with a copy of the state, and the first undamaged copy is used. If there is
# no such copy, as on a new disk, slot a is the default.
# shellcheck shell=sh
DISK='*' # boot-hook.conf may set this to a name such as mmcblk0, if a second disk has partitions of the same names
# shellcheck source=boards/shared/deadline-lib.sh
. /etc/monok8s/deadline-lib.sh

# Only the kernel's command line says which slot is running. The state says which slot will boot next.
running='' boot='' seen='' panic=0
read -r arguments </proc/cmdline
for argument in $arguments; do
  case $argument in
    monok8s.slot=[ab]) running=${argument#*=} ;;
    monok8s.boot=*) boot=${argument#*=} ;;
    monok8s.copy=*) seen=${argument#*=} ;;
    panic=*) panic=${argument#*=} ;;
  esac
done
if [ "$running" = a ]; then idle=b; else idle=a; fi

# counted: fails unless this boot came through the board's boot script, which limits a new image to one trial.
counted() {
  if [ -z "$running" ] || [ -z "$boot" ]; then
    fail "this boot did not come through a bootloader that counts trials, so a bad image would not fall back:" \
      "the kernel's command line lacks the arguments monok8s.slot and monok8s.boot, which the board's boot script passes"
  fi
}

# partition NAME: prints the device of the partition with that GPT name. It does not need udev.
partition() {
  # shellcheck disable=SC2046,SC2086 # DISK is a pattern
  set -- "$1" $(grep -lx "PARTNAME=$1" /sys/block/$DISK/*/uevent 2>/dev/null)
  [ $# -gt 1 ] || fail "no partition is named $1"
  [ $# -eq 2 ] || fail "several partitions are named $1: set DISK in /etc/monok8s/boot-hook.conf"
  set -- "${2%/uevent}"
  echo "/dev/${1##*/}"
}

# GRUB can save its environment only to a file. So each copy of the state is a cpio archive, the smallest file system that GRUB reads,
# which holds a GRUB environment block. U-Boot skips the cpio header and the block's header, and writes the state back without them.
# entry NAME SIZE: prints the cpio header for a file.
entry() { printf '070707%012o100644%012o000001%017o%06o%011o%s\0' 0 0 0 $((${#1} + 1)) "$2" "$1"; }
headers() { entry grubenv 1024; echo '# GRUB Environment Block'; }

# copy DEVICE: prints the state that is stored on the device, or nothing if that copy is damaged.
copy() {
  text=$({ headers; dd if="$1" bs=160 count=1 2>/dev/null; } | tr '\n\0' '|?')
  expected=${text%%|*}\|
  text=${text#"$expected"}
  for word in boot-a-not-b boot-b-not-a try-a-else-b try-b-else-a; do
    case ${text#"$expected"} in "monok8s_state=$word|"*) echo $word ;; esac
  done
}

# load: sets $state, and sets $default to the slot that boots unless the other slot is on trial.
load() {
  first=$(partition bootstate-1) || exit
  second=$(partition bootstate-2) || exit
  in_first=$(copy "$first")
  in_second=$(copy "$second")
  state='boot-a-not-b'
  [ "$boot" != trial ] || state=boot-$idle-not-$running # an unreadable state must not confirm the slot on trial
  state=${in_first:-${in_second:-$state}}
  case $state in boot-a-* | try-b-*) default=a ;; *) default=b ;; esac
}

# This file exists if the disk had no valid state until this boot wrote one.
begun=/run/monok8s-state-begun

# store WORD: writes both copies. The copy that is in use is written last, so that a power cut leaves the old state or the new
# state.
store() {
  load
  [ "$in_first $in_second" != "$1 $1" ] || return 0
  [ -n "$in_first$in_second" ] || : >$begun
  if [ -n "$in_first" ]; then order="$second $first"; else order="$first $second"; fi
  padding=$(printf '%972s' '' | tr ' ' '#') # fills the environment block to 1024 bytes
  for device in $order; do
    { headers; printf 'monok8s_state=%s\n%s' "$1" "$padding"; entry 'TRAILER!!!' 0; } |
      dd of="$device" obs=4096 conv=fsync 2>/dev/null || fail "cannot write $device"
    [ "$(copy "$device")" = "$1" ] || fail "the boot state that was written to $device did not read back correctly"
  done
}

# The functions below implement the hook verbs that are the same for every board.

features() {
  printf '%s\n' check running extend "$@"
  [ ! -e "$HEALTHY" ] || echo healthy
}

version() {
  eval "$(tr -d '\r' </etc/os-release)"
  echo "${IMAGE_VERSION:-${VERSION_ID:?/etc/os-release sets neither VERSION_ID nor IMAGE_VERSION}}"
}

check() {
  counted
  [ "$panic" != 0 ] || fail "the kernel's command line has no panic=N, so the node would not reboot after a kernel panic in a new image"
  dd if=/dev/null of=/dev/null obs=4096 2>/dev/null || fail "dd does not support obs= and conv=: install coreutils, or build busybox with FEATURE_DD_IBS_OBS"
  load
  if [ "$seen" = 0 ] && [ -n "$in_first$in_second" ] && [ ! -e $begun ]; then
    fail "the bootloader could read neither $first nor $second, so it cannot start a trial: check the settings at the top of its boot script"
  fi
  [ "$default" = "$running" ] || fail "slot $running is not confirmed, and slot $idle may hold the only working image: run $0 confirm, or reboot"
}

arm() { check; store "try-$idle-else-$running"; }

keep() { counted; store "boot-$running-not-$idle"; }

unconfirmed() { [ "$(load; echo "$default")" != "$running" ]; }
