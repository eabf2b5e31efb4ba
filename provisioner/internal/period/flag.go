package period

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"
)

// Var is like the flag set's DurationVar, and reads the value with Parse.
func Var(flags *pflag.FlagSet, value *time.Duration, name string, initial time.Duration, usage string) {
	*value = initial
	flags.Var((*flagValue)(value), name, usage)
}

type flagValue time.Duration

func (f *flagValue) Set(typed string) error {
	parsed, err := Parse(typed)
	if err != nil {
		return fmt.Errorf("it %w", err)
	}
	*f = flagValue(parsed)
	return nil
}

func (f *flagValue) String() string {
	// pflag shows no default for a flag whose text is "0".
	if *f == 0 {
		return "0"
	}
	return time.Duration(*f).String()
}

func (*flagValue) Type() string { return "duration" }
