package sniff

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	for data, want := range map[string]string{
		"": "is empty",
		"version https://git-lfs.github.com/spec/v1\n": "Git LFS pointer",
		"\ufeff\r\n<!DOCTYPE HTML>":                    "HTML page",
		"<!-- a proxy's notice --><html>":              "HTML page",
		"<HEAD><title>Sign in</title>":                 "HTML page",
		"<|system|>Answer in html, with a <head>":      "<nil>",
		"<!\x00\x00\x00\x00\x00\x00{\"html.weight\":":  "<nil>",
	} {
		if got := fmt.Sprint(Check([]byte(data))); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", data, got, want)
		}
	}
}
