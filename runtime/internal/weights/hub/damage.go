package hub

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"github.com/crown/crown/internal/sys/textfile"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/convert"
	"github.com/crown/crown/runtime/internal/weights/safetensors"
	"github.com/crown/crown/runtime/internal/weights/sniff"
)

var errCut = errors.New("the file is cut short, or is not of its format")

// checkFormat stands in for a checksum. It refuses a file that is not a whole one of the format that name calls for,
// which catches a web page and a cut, but not a changed byte. A template has no end by which to tell a cut.
func checkFormat(name, file string) error {
	format := strings.ToLower(path.Ext(name))
	switch format {
	case ".gguf":
		return gguf.CheckFile(file)
	case ".safetensors":
		return safetensors.CheckFile(file)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := sniff.Check(data); err != nil {
		return err
	}
	if format == ".json" && !isWholeJSON(file, data) || format == ".model" && !convert.IsWholeProtobuf(data) {
		return errCut
	}
	return nil
}

// isWholeJSON leaves a fault in the middle of an object or list to the conversion, which can say where it is.
func isWholeJSON(file string, data []byte) bool {
	text, err := textfile.Decode(file, data)
	if text = strings.TrimSpace(text); err != nil || !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
		return false
	}
	return !errors.Is(json.NewDecoder(strings.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}
