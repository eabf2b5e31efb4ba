package conformance_test

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
)

type skipReason struct {
	text     string
	messages *regexp.Regexp
}

// skipReasons are those of docs/reference/tested.md.
var skipReasons = []skipReason{
	{"inline or hand-made volumes", regexp.MustCompile(`support (InlineVolume|CSIInlineVolume|PreprovisionedPV)`)},
	{"block volumes", regexp.MustCompile(`support [Bb]lock|raw block|block volume case`)},
	{"a filesystem for each volume", regexp.MustCompile(`support (ext3|xfs|ntfs|filesystem resizing)`)},
	{"one volume on two nodes", regexp.MustCompile(`only supports singleNodeVolume|support RWX`)},
	{"a feature of CSI", regexp.MustCompile(`group snapshots|VolumeAttributesClass|volume modify|volume ?[lL]imits|same volumeHandle`)},
	{"a time limit", regexp.MustCompile(`performance test options`)},
	{"SELinux", regexp.MustCompile(`without SELinux`)},
	{"never run in this pattern", regexp.MustCompile(`is (not )?ephemeral|ephemeral volumes with immediate binding|not support snapshots`)},
}

// explainSkips counts the skipped specs by reason. One with another reason is a failure, since the suites also
// skip a spec when the cluster lacks something.
func explainSkips(report ginkgo.Report) {
	counts := make([]int, len(skipReasons))
	var unexplained []string
	for _, spec := range report.SpecReports.WithState(types.SpecStateSkipped) {
		message := spec.Failure.Message
		if message == "" {
			continue // A filter has left it out.
		}
		if i := slices.IndexFunc(skipReasons, func(r skipReason) bool { return r.messages.MatchString(message) }); i >= 0 {
			counts[i]++
		} else {
			unexplained = append(unexplained, spec.FullText()+": "+message)
		}
	}
	for i, reason := range skipReasons {
		if counts[i] > 0 {
			fmt.Printf("%4d skipped: %s\n", counts[i], reason.text)
		}
	}
	gomega.Expect(unexplained).To(gomega.BeEmpty(), "specs were skipped for no known reason")
}
