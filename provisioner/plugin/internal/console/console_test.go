package console

import (
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestOnlyAYesConfirms(t *testing.T) {
	for typed, confirmed := range map[string]bool{"y\n": true, "YES\r\n": true, "": false, "\n": false, "yesterday\n": false, "n\ny\n": false} {
		c := Console{IOStreams: genericiooptions.IOStreams{In: strings.NewReader(typed), ErrOut: io.Discard}}
		if err := c.Confirm(t.Context(), "Remove it?"); (err == nil) != confirmed {
			t.Errorf("%q gave %v", typed, err)
		}
	}
}

func TestBarKeepsItsWidthWhenMoreIsReservedThanThereIs(t *testing.T) {
	if got := Bar(100, 25, 300); got != "[#####+++++++++++++++]" {
		t.Errorf("got %s", got)
	}
}

func TestTableFitsAHundredColumnsUnlessWideAndTellsEachNoteOnce(t *testing.T) {
	long := "/mnt/" + strings.Repeat("é", 120) + "/disk1"
	for _, format := range []Format{"", Wide} {
		var out strings.Builder
		Table(&Console{IOStreams: genericiooptions.IOStreams{Out: &out}, Format: format}, []string{long, "/b"}, func(string) Style { return Plain },
			Column[string]{Title: "PATH", Cell: func(path string) string { return path }, Elastic: true},
			Column[string]{Title: "HEALTH", Cell: func(string) string { return "Hung" }},
			Column[string]{Note: true, Cell: func(string) string { return "a note" }})
		lines := strings.Split(out.String(), "\n")
		if (len(lines[0]) == 100) == (format == Wide) || strings.Contains(lines[1], long) != (format == Wide) ||
			!strings.HasSuffix(lines[1], "/disk1  Hung") || utf8.RuneCountInString(lines[1]) != len(lines[2]) || strings.Count(out.String(), "a note") != 1 {
			t.Errorf("format %q gave:\n%s", format, &out)
		}
	}
}

func TestListThatIsTooWideLosesWholeItems(t *testing.T) {
	cell := []rune("/mnt/disk1/volumes,/srv/b,/var/lib/anynode")
	for width, want := range map[int]string{42: string(cell), 41: "/mnt/disk1/volumes,/srv/b +1", 27: "/mnt/disk1/volumes +2", 12: "/m...umes +2"} {
		if got := (&laidOut{cells: [][]rune{cell}, width: width, list: true}).fit(0); got != want {
			t.Errorf("in %d columns, got %q, want %q", width, got, want)
		}
	}
}
