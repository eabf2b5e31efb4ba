package period

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func TestPeriodsAreReadAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]time.Duration{
		"7d": 7 * day, "7 days": 7 * day, "1 Day": day, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "3650d": longest,
		"1w": 7 * day, " 2 weeks 1 day ": 15 * day, "1W": 7 * day, "12 hours": 12 * time.Hour, "1 Min": time.Minute,
		"90m": 90 * time.Minute, "1H30M": 90 * time.Minute, "0": 0, "0s": 0, "1.1s": 1100 * time.Millisecond, "500ms": time.Second / 2,
	} {
		got, err := Parse(typed)
		if again, _ := Parse(Format(got)); err != nil || got != want || again != want {
			t.Errorf("%q is %s (%v), and then %s; want %s", typed, got, err, again, want)
		}
	}
	for _, typed := range []string{"", "7", "d", "-1h", "1d-1h", "1d5", "3651d", "3650d1s", "2562047h", "true", "1mo", "1 month", "1y", "1 0d", "1,5h"} {
		if got, err := Parse(typed); !errors.Is(err, errNoPeriod) {
			t.Errorf("%q gives %s, %v", typed, got, err)
		}
	}
	for _, typed := range []string{"1M", "6 M", "1M15d"} {
		if got, err := Parse(typed); !errors.Is(err, errMonthsOrMinutes) {
			t.Errorf("%q gives %s, %v", typed, got, err)
		}
	}
}

func TestFlagIsReadLikeAParameter(t *testing.T) {
	var grace time.Duration
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	Var(flags, &grace, "grace", time.Hour, "")
	if err := flags.Set("grace", "1M"); err == nil || !strings.Contains(err.Error(), "ambiguous") || grace != time.Hour {
		t.Errorf("1M gives %s, %v", grace, err)
	}
	if err := flags.Set("grace", "1w"); err != nil || grace != 7*day {
		t.Errorf("1w gives %s, %v", grace, err)
	}
}
