// Package period reads the lengths of time that users type, in class parameters and in flags.
package period

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// longest keeps the arithmetic far from overflow.
	longest = 3650 * day
)

var units = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
	"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
}

// part is a number and its unit, at the start of a text.
var part = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(\pL+)\s*`)

var (
	errMonthsOrMinutes = errors.New(`is ambiguous, since M may mean months or minutes; write days or minutes, such as "30d" or "1m"`)
	errNoPeriod        = errors.New(`must be a time of up to 3650 days, such as "30s", "10m", "12h", "7d" or "2w"`)
)

// Parse reads a time such as 90s, 1d12h or "2 weeks". Its error is a predicate, to follow the value in a message.
func Parse(typed string) (time.Duration, error) {
	rest := strings.TrimSpace(typed)
	if rest == "0" {
		return 0, nil
	}
	// After another part, as in 1H30M, it can only be minutes.
	if first := part.FindStringSubmatch(rest); first == nil {
		return 0, errNoPeriod
	} else if first[2] == "M" {
		return 0, errMonthsOrMinutes
	}
	var total time.Duration
	for rest != "" {
		match := part.FindStringSubmatch(rest)
		if match == nil {
			return 0, errNoPeriod
		}
		number, err := strconv.ParseFloat(match[1], 64)
		unit, known := units[strings.ToLower(match[2])]
		if err != nil || !known {
			return 0, errNoPeriod
		}
		length := number * float64(unit)
		if length > float64(longest-total) {
			return 0, errNoPeriod
		}
		total += time.Duration(math.Round(length))
		rest = rest[len(match[0]):]
	}
	return total, nil
}

// Format is the reverse of Parse.
func Format(period time.Duration) string {
	if period%day == 0 {
		return fmt.Sprintf("%dd", period/day)
	}
	return period.String()
}
