// Package console is how the kubectl plugin talks to a person, or to a script.
package console

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// Format is the value of --output.
type Format string

// The formats beside the default one.
const (
	Wide Format = "wide"
	JSON Format = "json"
	YAML Format = "yaml"
)

func (f *Format) String() string { return string(*f) }

// Type names the value in the help text.
func (*Format) Type() string { return "FORMAT" }

// Set refuses an unknown format before any work is done.
func (f *Format) Set(typed string) error {
	switch *f = Format(strings.ToLower(typed)); *f {
	case "", Wide, JSON, YAML:
		return nil
	}
	return errors.New("must be json, yaml or wide")
}

// Console writes results to Out, and all else to ErrOut.
type Console struct {
	genericiooptions.IOStreams
	Format Format
}

// Show prints the value as JSON or YAML if that was asked for, and otherwise calls asText.
func (c *Console) Show(value any, asText func()) error {
	switch c.Format {
	case JSON:
		encoder := json.NewEncoder(c.Out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	case YAML:
		data, err := yaml.Marshal(value)
		if err == nil {
			_, err = c.Out.Write(data)
		}
		return err
	}
	asText()
	return nil
}

// Style is an ANSI graphic rendition.
type Style string

// The styles.
const (
	Plain   Style = ""
	Bad     Style = "1;31"
	Good    Style = "32"
	Command Style = "36"
)

// Line prints a line of the result.
func (c *Console) Line(style Style, format string, args ...any) {
	fmt.Fprintln(c.Out, c.paint(style, fmt.Sprintf(format, args...)))
}

// Note prints a line that is no part of the result.
func (c *Console) Note(format string, args ...any) {
	fmt.Fprintln(c.ErrOut, printable(fmt.Sprintf(format, args...)))
}

func (c *Console) paint(style Style, text string) string {
	if text = printable(text); style == Plain || !printers.AllowsColorOutput(c.Out) {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// printable keeps events and file names, which others wrote, from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, text)
}

// Progress shows on a terminal how many of total steps are done. Step is safe for concurrent use.
func (c *Console) Progress(what string, total int) (step, end func()) {
	if !printers.IsTerminal(c.ErrOut) {
		return func() {}, func() {}
	}
	var mu sync.Mutex
	done := -1
	step = func() {
		mu.Lock()
		defer mu.Unlock()
		if done++; total > 1 {
			fmt.Fprintf(c.ErrOut, "\r%s: %d of %d", what, done, total)
		} else {
			fmt.Fprintf(c.ErrOut, "\r%s...", what)
		}
	}
	step()
	return step, func() { fmt.Fprint(c.ErrOut, "\r\x1b[K") }
}

// ErrNotConfirmed is any answer but yes.
var ErrNotConfirmed = errors.New("not confirmed, so nothing was changed; answer y, or pass --yes")

// Confirm asks a question, and fails on any answer but yes.
func (c *Console) Confirm(ctx context.Context, question string) error {
	fmt.Fprintf(c.ErrOut, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.In).ReadString('\n') // The end of the input is a no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	}
	return ErrNotConfirmed
}
