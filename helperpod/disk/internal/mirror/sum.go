//go:build linux

package mirror

import (
	"crypto/aes"
	"crypto/cipher"
	"slices"
)

// sum is the GMAC of some content, which takes a fraction of the time of SHA-256. Its key is new
// for each copy, and neither key nor sums reach the users of a volume, so they cannot make two contents collide.
type sum [16]byte

type sumKey [16]byte

type summer struct {
	gcm cipher.AEAD
}

func newSummer(key sumKey) (summer, error) {
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return summer{}, err
	}
	gcm, err := cipher.NewGCM(block)
	return summer{gcm}, err
}

func (s summer) of(content []byte) sum {
	var nonce [12]byte
	var out sum
	s.gcm.Seal(out[:0], nonce[:], nil, content)
	return out
}

func (s summer) ofBlocks(content []byte) []sum {
	sums := make([]sum, 0, len(content)/blockSize+1)
	for block := range slices.Chunk(content, blockSize) {
		sums = append(sums, s.of(block))
	}
	return sums
}
