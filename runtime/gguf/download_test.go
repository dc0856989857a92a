package gguf

import (
	"bytes"
	"testing"
)

func headWithArchitecture(t testing.TB) []byte {
	var file bytes.Buffer
	if err := Write(&file, Metadata{"a.list": []string{"general.architecture"}, "general.architecture": "mamba", "z": "last"}, nil, nil); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestArchitectureNeedsOnlyItsOwnKey(t *testing.T) {
	file := headWithArchitecture(t)
	end := bytes.Index(file, []byte("mamba")) + len("mamba")
	for n := range file {
		want := ""
		if n >= end {
			want = "mamba"
		}
		if got := Architecture(file[:n]); got != want {
			t.Errorf("%d bytes: got %q, want %q", n, got, want)
		}
	}
}

func FuzzArchitecture(f *testing.F) {
	f.Add(headWithArchitecture(f))
	f.Fuzz(func(t *testing.T, head []byte) {
		if arch := Architecture(head); !bytes.Contains(head, []byte(arch)) {
			t.Errorf("%q is not in the file", arch)
		}
	})
}
