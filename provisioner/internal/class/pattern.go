package class

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
)

const (
	maxPatternBytes = 1024
	// maxTextBytes is the most that one function may return. It is more than any directory can use.
	maxTextBytes = 4096
)

// boundedFuncs replace the built-in functions whose result can be longer than their
// arguments. A short chain of those could double a text until no memory is left.
var boundedFuncs = template.FuncMap{
	"printf":   func(format string, args ...any) (string, error) { return bound(fmt.Sprintf(format, args...)) },
	"print":    bounded(fmt.Sprint),
	"println":  bounded(fmt.Sprintln),
	"html":     bounded(template.HTMLEscaper),
	"js":       bounded(template.JSEscaper),
	"urlquery": bounded(template.URLQueryEscaper),
}

func bounded(format func(...any) string) func(...any) (string, error) {
	return func(args ...any) (string, error) { return bound(format(args...)) }
}

func bound(text string) (string, error) {
	if len(text) > maxTextBytes {
		return "", fmt.Errorf("its result is longer than %d bytes", maxTextBytes)
	}
	return text, nil
}

// Pattern is a Go template over a claim.
type Pattern struct {
	text     string
	template *template.Template
}

// patternData is what a pattern can use.
type patternData struct {
	PVName string
	PVC    metav1.ObjectMeta
}

// ParsePattern reads a template, and tries it so that a misspelt field shows at once.
func ParsePattern(text string) (*Pattern, error) {
	if len(text) > maxPatternBytes {
		return nil, fmt.Errorf("must be at most %d bytes long", maxPatternBytes)
	}
	parsed, err := template.New("pattern").Funcs(boundedFuncs).Option("missingkey=zero").Parse(strings.TrimRight(text, "/"))
	if err == nil && parsed.Tree != nil && canLoop(parsed.Root) {
		err = errors.New("range and template are not allowed")
	}
	pattern := &Pattern{text: text, template: parsed}
	if err == nil {
		err = pattern.tryFields()
	}
	if err != nil {
		return nil, fmt.Errorf("must be a Go template such as {{ .PVC.Namespace }}/{{ .PVC.Name }}/{{ .PVName }} (%w)", err)
	}
	// From here on, a label that a claim lacks is an error and not an empty string.
	parsed.Option("missingkey=error")
	return pattern, nil
}

// tryFields reports only what no claim could mend. Any other failure, such as
// slicing a label that the sample lacks, is judged with a real claim.
func (p *Pattern) tryFields() error {
	_, err := p.Render("sample", &v1.PersistentVolumeClaim{})
	if err != nil && strings.Contains(err.Error(), "can't evaluate field") {
		return err
	}
	return nil
}

// canLoop finds the actions with which a short template could run for ever.
func canLoop(list *parse.ListNode) bool {
	return list != nil && slices.ContainsFunc(list.Nodes, func(node parse.Node) bool {
		switch node := node.(type) {
		case *parse.RangeNode, *parse.TemplateNode:
			return true
		case *parse.IfNode:
			return canLoop(node.List) || canLoop(node.ElseList)
		case *parse.WithNode:
			return canLoop(node.List) || canLoop(node.ElseList)
		}
		return false
	})
}

// Render returns the pattern's text for a claim, unchecked.
func (p *Pattern) Render(pvName string, claim *v1.PersistentVolumeClaim) (string, error) {
	var rendered strings.Builder
	err := p.template.Execute(&rendered, patternData{PVName: pvName, PVC: claim.ObjectMeta})
	return rendered.String(), err
}

// Dir returns the directory of a claim's volume, below its base path.
func (c *Class) Dir(pvName string, claim *v1.PersistentVolumeClaim) (string, error) {
	if c.Pattern == nil {
		// The PV's name comes first, so the cut keeps what makes it unique.
		dir := pvName + "_" + claim.Namespace + "_" + claim.Name
		dir = dir[:min(len(dir), task.MaxNameBytes)]
		return dir, task.CheckDir(dir)
	}
	dir, err := c.Pattern.Render(pvName, claim)
	if err = cmp.Or(err, task.CheckDir(dir)); err != nil {
		return "", fmt.Errorf("pathPattern %s of class %q gives %s, which is no directory below a base path: %w; "+
			"change the pattern, or what it takes from the claim", quote(c.Pattern.text), c.Name, quote(dir), err)
	}
	return dir, nil
}
