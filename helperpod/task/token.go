package task

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"errors"
)

// A helper that has both of these variables also sends its termination message
// straight to the controller, in one UDP datagram. Nothing depends on its arrival.
const (
	// AddressVariable is the controller's IP address and port.
	AddressVariable = "ANYNODE_ANSWER_ADDRESS"
	// TokenVariable is the helper's Token.
	TokenVariable = "ANYNODE_ANSWER_TOKEN"
)

// MaxDatagramBytes is above the size of any sealed message.
const MaxDatagramBytes = 4096

// TokenID is the part of a token that travels in the clear, ahead of the sealed message.
type TokenID [16]byte

// Token lets one helper, and nobody else, send one message. Its key never travels with it.
type Token struct {
	ID  TokenID
	key [32]byte
}

// NewToken returns a random token.
func NewToken() (t Token) {
	_, _ = rand.Read(t.ID[:])
	_, _ = rand.Read(t.key[:])
	return t
}

// Encode returns the value of TokenVariable.
func (t Token) Encode() string {
	return hex.EncodeToString(t.ID[:]) + hex.EncodeToString(t.key[:])
}

// DecodeToken reads what Encode wrote.
func DecodeToken(text string) (t Token, err error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(t.ID)+len(t.key) {
		return Token{}, errors.New("malformed token")
	}
	copy(t.ID[:], raw)
	copy(t.key[:], raw[len(t.ID):])
	return t, nil
}

// Seal returns the datagram for a message.
func (t Token) Seal(message string) []byte {
	return t.aead().Seal(t.ID[:], nil, []byte(message), nil)
}

// Open returns the message in a datagram, if this token sealed it.
func (t Token) Open(datagram []byte) (message string, ok bool) {
	sealed, hasID := bytes.CutPrefix(datagram, t.ID[:])
	opened, err := t.aead().Open(nil, nil, sealed, nil)
	return string(opened), hasID && err == nil
}

// IDOf says which token a datagram claims to be sealed with.
func IDOf(datagram []byte) (id TokenID) {
	copy(id[:], datagram)
	return id
}

func (t Token) aead() cipher.AEAD {
	// Both fail only for a key of the wrong size.
	block, _ := aes.NewCipher(t.key[:])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
