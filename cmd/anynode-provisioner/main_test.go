package main

import (
	"strings"
	"testing"
)

func TestBadFlagsAreNamedBeforeAnythingStarts(t *testing.T) {
	for args, want := range map[string]string{
		"":                               "--helper-image is missing",
		"--helper-imgae=x":               "unknown flag: --helper-imgae",
		"stray":                          `unexpected argument "stray"`,
		"--forbidden-taints=a=b:NoShow":  "leave out the value and the effect",
		"--helper-label=team":            "must be KEY=VALUE",
		"--helper-label=team=a/b":        "--helper-label",
		"--helper-requests=memory=lots":  "must be NAME=AMOUNT",
		"--helper-image-pull-policy=yes": "must be IfNotPresent, Always or Never",
		"--gone-grace-period=0s":         "must be positive",
		"--helper-image=x --kubeconfig=" + t.TempDir() + "/missing": "cannot find the cluster",
	} {
		if err := run(t.Context(), strings.Fields(args), &strings.Builder{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}
