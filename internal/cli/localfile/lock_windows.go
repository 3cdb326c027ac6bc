package localfile

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// tryLock opens a lock file that no other process can open at the same time. Windows deletes the lock file when its handle is closed.
func tryLock(path string) (lock *os.File, busy bool, err error) {
	name, err := windows.UTF16PtrFromString(path + ".lock")
	if err != nil {
		return nil, false, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_WRITE, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, true, nil
	} else if err != nil {
		return nil, false, err
	}
	return os.NewFile(uintptr(handle), path+".lock"), false, nil
}
