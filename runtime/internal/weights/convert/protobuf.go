package convert

import "google.golang.org/protobuf/encoding/protowire"

// A message is a protocol buffer's values as they are encoded, by field number.
type message map[protowire.Number][][]byte

// decodeMessage reads one level of fields.
func decodeMessage(data []byte) (message, error) {
	m := message{}
	for len(data) > 0 {
		number, _, end := protowire.ConsumeField(data)
		if end < 0 {
			return nil, errNotSentencePiece
		}
		_, _, start := protowire.ConsumeTag(data)
		m[number] = append(m[number], data[start:end])
		data = data[end:]
	}
	return m, nil
}

// IsWholeProtobuf reports whether data, such as a tokenizer.model, is whole fields.
func IsWholeProtobuf(data []byte) bool {
	_, err := decodeMessage(data)
	return err == nil
}

// last returns the value that counts for a field that is not a list, or def if it is absent.
func last[T any](m message, n protowire.Number, decode func([]byte) (T, int), def T) T {
	for _, value := range m[n] {
		def, _ = decode(value)
	}
	return def
}

func (m message) number(n protowire.Number, def int32) int32 {
	return int32(last(m, n, protowire.ConsumeVarint, uint64(def)))
}

func (m message) bytes(n protowire.Number) []byte { return last(m, n, protowire.ConsumeBytes, nil) }
