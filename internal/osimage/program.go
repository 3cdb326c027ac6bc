package osimage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
)

var architectures = map[elf.Machine]string{
	elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_ARM: "arm", elf.EM_386: "386", elf.EM_RISCV: "riscv64", elf.EM_PPC64: "ppc64le", elf.EM_S390: "s390x",
}

// architectureOf takes the first bytes of a file. Package elf cannot read those alone, because it needs the tables at the file's end.
func architectureOf(head []byte) (architecture string, isProgram bool) {
	const machineAt = 18
	if !bytes.HasPrefix(head, []byte(elf.ELFMAG)) || len(head) < machineAt+2 {
		return "", false
	}
	var order binary.ByteOrder = binary.LittleEndian
	if elf.Data(head[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
	}
	return architectures[elf.Machine(order.Uint16(head[machineAt:]))], true
}

// IsProgram reports whether a file is a program for Linux.
func IsProgram(file io.ReaderAt) bool {
	head := make([]byte, 64)
	n, _ := file.ReadAt(head, 0) // a file that is too short, or cannot be read, is no program
	_, isProgram := architectureOf(head[:n])
	return isProgram
}
