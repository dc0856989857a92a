package convert

import "encoding/binary"

// A message is a protocol buffer's values, by field number.
type message map[uint64][]field

type field struct {
	number uint64
	bytes  []byte
}

// number returns a 32-bit field, or def if it is absent.
func (m message) number(n uint64, def int32) int32 {
	if values := m[n]; values != nil {
		return int32(values[len(values)-1].number)
	}
	return def
}

func (m message) bytes(n uint64) []byte {
	if values := m[n]; values != nil {
		return values[len(values)-1].bytes
	}
	return nil
}

// decodeMessage reads one level of fields. The wire types are 0 for a varint, 1 and 5 for 8 and 4 bytes, and 2 for a
// length and that many bytes, which may be another message.
func decodeMessage(data []byte) (message, error) {
	m := message{}
	for len(data) > 0 {
		tag, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, errNotSentencePiece
		}
		data = data[n:]
		var f field
		f.number, n = binary.Uvarint(data)
		switch wire := tag & 7; {
		case wire == 0 && n > 0:
		case wire == 1 && len(data) >= 8:
			f.number, n = binary.LittleEndian.Uint64(data), 8
		case wire == 2 && n > 0 && f.number <= uint64(len(data)-n):
			f.bytes = data[n:][:f.number]
			n += len(f.bytes)
		case wire == 5 && len(data) >= 4:
			f.number, n = uint64(binary.LittleEndian.Uint32(data)), 4
		default:
			return nil, errNotSentencePiece
		}
		data = data[n:]
		m[tag>>3] = append(m[tag>>3], f)
	}
	return m, nil
}
