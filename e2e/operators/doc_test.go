//go:build e2e && operators

// Package operators_test runs other people's software on anynode's volumes. Building it takes minutes, so only `make e2e-operators` does.
package operators_test
