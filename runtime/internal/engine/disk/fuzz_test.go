package disk

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"
)

// Only a file with its entry's header, length and checksum reaches the device. Any other is logged in one line, and deleted.
func FuzzEntry(f *testing.F) {
	const pageBytes = 24
	r := newRig(f, f.TempDir(), pageBytes, 4)
	text := r.text(7, 2)
	r.save(text)
	path := r.folder.path(text[0].name())
	sound, err := os.ReadFile(path)
	must(f, err)
	other, err := os.ReadFile(r.folder.path(text[1].name()))
	must(f, err)
	for _, file := range [][]byte{sound, other, nil, sound[:len(sound)-1], append(slices.Clone(sound), 0), make([]byte, len(sound))} {
		f.Add(file, false)
		f.Add(file, true)
	}
	f.Fuzz(func(t *testing.T, file []byte, mend bool) {
		end := max(len(file)-crc32.Size, 0)
		sealed := binary.LittleEndian.AppendUint32(slices.Clone(file[:end]), crc32.Checksum(file[:end], castagnoli))
		if mend { // a checksum is not found by chance
			file = sealed
		}
		must(t, os.WriteFile(path, file, 0o600))
		clear(r.pages)
		r.log.Reset()
		n, page, log := r.Load(text[:1], nil), r.pages[text[0].At], r.log.String()
		if len(file) == len(sound) && bytes.HasPrefix(file, sound[:headerBytes]) && bytes.Equal(file, sealed) {
			if n != 1 || !bytes.Equal(page, file[headerBytes:end]) || log != "" {
				t.Errorf("a sound file gave %d pages, %x and the log %q", n, page, log)
			}
		} else if n != 0 || page != nil || r.Has(text[0]) || !strings.Contains(log, path) || strings.Count(log, "\n") != 1 {
			t.Errorf("a damaged file gave %d pages, %x and the log %q; it is kept: %v", n, page, log, r.Has(text[0]))
		}
	})
}
