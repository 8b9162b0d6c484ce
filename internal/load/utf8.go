package load

import (
	"bytes"
	"io"
	"unicode/utf8"
)

// utf8Mender passes on COPY's rows from a SQL_ASCII database, which may hold any bytes. Each Write is one row.
type utf8Mender struct {
	to io.Writer
	// rows counts those that it had to change.
	rows int64
}

// A stray byte becomes one of 128 rare characters of two bytes, so that different values stay different.
const standIns = 0x700

func (m *utf8Mender) Write(row []byte) (int, error) {
	if utf8.Valid(row) {
		return m.to.Write(row)
	}
	m.rows++
	var mended bytes.Buffer
	for rest := row; len(rest) > 0; {
		character, size := utf8.DecodeRune(rest)
		if character == utf8.RuneError && size == 1 {
			character = standIns + rune(rest[0])
		}
		mended.WriteRune(character)
		rest = rest[size:]
	}
	_, err := mended.WriteTo(m.to)
	return len(row), err
}
