# Boots slot a or b on a stock U-Boot, and gives a new image one trial. boot-lib.sh describes the state.
# It needs no saved environment and no boot counter. Compile it onto the boot partition:
#
#   mkimage -A arm64 -T script -C none -d boot.cmd boot.scr
#
# A slot holds /boot/Image, and may hold /boot/initrd.img and /boot/board.dtb.

# You may change these settings: extra kernel arguments, and the name of a watchdog device as "wdt list" prints it.
setenv monok8s_args "quiet"
setenv monok8s_watchdog ""

# Reads the first undamaged copy of the state into monok8s_state, and the number of that copy into monok8s_from.
setenv monok8s_load '
setenv monok8s_from 0
for copy in 1 2; do
  if test ${monok8s_from} = 0; then
    setenv monok8s_state none
    part start ${devtype} ${devnum} bootstate-${copy} monok8s_at &&
      ${devtype} read ${kernel_addr_r} ${monok8s_at} 1 &&
      env import -t ${kernel_addr_r} a0 monok8s_state
    for word in boot-a-not-b boot-b-not-a try-a-else-b try-b-else-a; do
      if test "x${monok8s_state}" = x${word}; then setenv monok8s_from ${copy}; fi
    done
  fi
done'

# Writes both copies of the state. The copy that is in use is written last.
setenv monok8s_store '
if test ${monok8s_from} = 1; then setenv monok8s_order 2 1; else setenv monok8s_order 1 2; fi
mw.b ${kernel_addr_r} 0 1000
env export -t ${kernel_addr_r} monok8s_state
for copy in ${monok8s_order}; do
  part start ${devtype} ${devnum} bootstate-${copy} monok8s_at && ${devtype} write ${kernel_addr_r} ${monok8s_at} 1
done'

${devtype} dev ${devnum}
run monok8s_load
setenv monok8s_slot a
setenv monok8s_boot default
setenv monok8s_trial none
setenv monok8s_care rootwait
if test "x${monok8s_state}" = xboot-b-not-a; then
  setenv monok8s_slot b
elif test "x${monok8s_state}" = xtry-a-else-b; then
  setenv monok8s_slot b; setenv monok8s_trial a; setenv monok8s_spent boot-b-not-a
elif test "x${monok8s_state}" = xtry-b-else-a; then
  setenv monok8s_trial b; setenv monok8s_spent boot-a-not-b
fi

# A trial begins only after it has been cleared from the state. Otherwise it would repeat at every boot.
if test ${monok8s_trial} != none; then
  setenv monok8s_state ${monok8s_spent}
  run monok8s_store
  run monok8s_load
  if test "x${monok8s_state}" = x${monok8s_spent}; then
    setenv monok8s_slot ${monok8s_trial}
    setenv monok8s_boot trial
    # rootwait would wait forever for a disk that the new kernel has no driver for, and dracut would wait at its shell.
    setenv monok8s_care "rootdelay=10 oops=panic softlockup_panic=1 rd.shell=0 rd.emergency=reboot"
  fi
fi

echo "monok8s: ${monok8s_boot} boot of slot ${monok8s_slot}"
if test -n "${monok8s_watchdog}"; then
  wdt dev ${monok8s_watchdog} && wdt start 60000
  # Without this limit, the kernel feeds the watchdog for as long as no program has opened it.
  setenv monok8s_care "${monok8s_care} watchdog.open_timeout=120"
fi
if part number ${devtype} ${devnum} rootfs-${monok8s_slot} monok8s_part; then
  setenv monok8s_root ${devtype} ${devnum}:${monok8s_part}
  part uuid ${monok8s_root} monok8s_uuid
  setenv monok8s_ours "monok8s.slot=${monok8s_slot} monok8s.boot=${monok8s_boot} monok8s.copy=${monok8s_from} rauc.slot=${monok8s_slot}"
  setenv bootargs "root=PARTUUID=${monok8s_uuid} ro panic=5 ${monok8s_care} ${monok8s_args} ${monok8s_ours}" || reset
  setenv monok8s_fdt ${fdtcontroladdr}
  setenv monok8s_initrd -
  if test -e ${monok8s_root} /boot/board.dtb; then
    # A U-Boot that gets its device tree from the firmware may lack fdt_addr_r. The area for PXE files always exists, and is unused here.
    setenv monok8s_fdt ${pxefile_addr_r}
    if test -n "${fdt_addr_r}"; then setenv monok8s_fdt ${fdt_addr_r}; fi
    load ${monok8s_root} ${monok8s_fdt} /boot/board.dtb || reset
  fi
  if test -e ${monok8s_root} /boot/initrd.img; then
    load ${monok8s_root} ${ramdisk_addr_r} /boot/initrd.img || reset
    setenv monok8s_initrd ${ramdisk_addr_r}:${filesize}
  fi
  load ${monok8s_root} ${kernel_addr_r} /boot/Image && booti ${kernel_addr_r} ${monok8s_initrd} ${monok8s_fdt}
fi

# The boot has failed. Without this reset, U-Boot would try other media, and then wait at its prompt.
reset
