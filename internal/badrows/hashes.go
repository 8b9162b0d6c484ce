package badrows

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
)

const (
	entryBytes = 12
	// A bucket is read into memory whole.
	entriesInBucket = 300_000
	// The buckets of one set share this much memory while they are filled.
	bufferBytes = 2 << 20
)

// entry is the hash of a row's key, and the block that has the row.
type entry struct {
	hash  uint64
	block uint32
}

// hashes is a set of entries of any size, in a temporary file. It keeps them in buckets, by their hashes.
type hashes struct {
	file    *os.File
	size    int64
	buckets []bucket
}

type bucket struct {
	// chunks are the places in the file of those that are full, and tail is the next.
	chunks []int64
	tail   []byte
}

func bucketsFor(rows int64) int { return int(rows/entriesInBucket) + 1 }

func newHashes(buckets int) (*hashes, error) {
	file, err := os.CreateTemp("", "pgdyno-hashes-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // so that no crash leaves it; Windows refuses, and close tries again
	return &hashes{file: file, buckets: make([]bucket, buckets)}, nil
}

func (h *hashes) close() {
	_ = h.file.Close()
	_ = os.Remove(h.file.Name())
}

func (h *hashes) chunkBytes() int {
	return entryBytes * max(256, bufferBytes/entryBytes/len(h.buckets))
}

func (h *hashes) add(e entry) error {
	b := &h.buckets[(e.hash>>32)*uint64(len(h.buckets))>>32]
	b.tail = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(b.tail, e.hash), e.block)
	if len(b.tail) < h.chunkBytes() {
		return nil
	}
	_, err := h.file.WriteAt(b.tail, h.size)
	b.chunks, h.size, b.tail = append(b.chunks, h.size), h.size+int64(len(b.tail)), b.tail[:0]
	return err
}

// checkpoint returns a function that takes back all that is added from now on.
func (h *hashes) checkpoint() (restore func()) {
	saved := slices.Clone(h.buckets)
	for i := range saved {
		saved[i].tail = slices.Clone(saved[i].tail)
	}
	return func() { h.buckets = saved }
}

func (h *hashes) each(number int, visit func(entry)) (err error) {
	decode := func(encoded []byte) {
		for one := range slices.Chunk(encoded, entryBytes) {
			visit(entry{binary.LittleEndian.Uint64(one), binary.LittleEndian.Uint32(one[8:])})
		}
	}
	chunk := make([]byte, h.chunkBytes())
	for _, place := range h.buckets[number].chunks {
		_, readErr := h.file.ReadAt(chunk, place)
		err = errors.Join(err, readErr)
		decode(chunk)
	}
	decode(h.buckets[number].tail)
	return err
}

// suspect is a hash whose rows seem bad, with the blocks of the first two.
type suspect struct {
	rows   int64
	blocks [2]uint32
}

// repeated has the hashes that come more than once in a bucket. Their rows are all but the first.
func (h *hashes) repeated(number int) (map[uint64]suspect, error) {
	first, suspects := make(map[uint64]uint32, entriesInBucket), map[uint64]suspect{}
	err := h.each(number, func(e entry) {
		if block, isKnown := first[e.hash]; isKnown {
			suspects[e.hash] = suspect{suspects[e.hash].rows + 1, [2]uint32{block, e.block}}
		} else {
			first[e.hash] = e.block
		}
	})
	return suspects, err
}

// missingFrom has the hashes of a bucket that the other set lacks. That has as many buckets.
func (h *hashes) missingFrom(other *hashes, number int) (map[uint64]suspect, error) {
	present, suspects := make(map[uint64]struct{}, entriesInBucket), map[uint64]suspect{}
	otherErr := other.each(number, func(e entry) { present[e.hash] = struct{}{} })
	err := h.each(number, func(e entry) {
		if _, isPresent := present[e.hash]; !isPresent {
			suspects[e.hash] = suspect{suspects[e.hash].rows + 1, [2]uint32{e.block, e.block}}
		}
	})
	return suspects, errors.Join(otherErr, err)
}
