package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// tableWidth is what a table fits in without --output wide, as far as its elastic columns allow.
	tableWidth = 100
	// narrowest is how far an elastic column gives way.
	narrowest = 12
	gap       = 2
)

// Column is one column of a table of T.
type Column[T any] struct {
	Title string
	Cell  func(T) string
	// Wide columns show only with --output wide.
	Wide   bool
	Hidden bool
	// Elastic cells lose their middle where the table would be too wide.
	Elastic bool
	// List says that an elastic cell has items with commas between them. It loses its last items, and says how many.
	List bool
	// Note cells are too long for a column. Each different one gets a line below the table.
	Note bool
}

// laidOut is a column's title and cells.
type laidOut struct {
	cells   [][]rune
	width   int
	elastic bool
	list    bool
}

// Table prints the rows. Style is for a row's last cell.
func Table[T any](c *Console, rows []T, style func(T) Style, columns ...Column[T]) {
	var shown []*laidOut
	var notes []string
	for _, column := range columns {
		texts := make([]string, len(rows))
		for i, row := range rows {
			texts[i] = strings.ReplaceAll(printable(column.Cell(row)), "\n", " ")
		}
		switch {
		case column.Hidden || column.Wide && c.Format != Wide:
		case column.Note:
			notes = append(notes, texts...)
		default:
			shown = append(shown, layOut(append([]string{column.Title}, texts...), column.Elastic && c.Format != Wide, column.List))
		}
	}
	narrow(shown)
	c.printRow(shown, 0, Plain)
	for i, row := range rows {
		c.printRow(shown, i+1, style(row))
	}
	c.printNotes(notes)
}

func layOut(texts []string, elastic, list bool) *laidOut {
	column := &laidOut{elastic: elastic, list: list}
	for _, text := range texts {
		cell := []rune(cmp.Or(text, "-"))
		column.cells, column.width = append(column.cells, cell), max(column.width, len(cell))
	}
	return column
}

// narrow takes from the widest elastic column until the table fits.
func narrow(columns []*laidOut) {
	excess := -gap - tableWidth
	for _, column := range columns {
		excess += column.width + gap
	}
	elastic := slices.DeleteFunc(slices.Clone(columns), func(column *laidOut) bool { return !column.elastic })
	for ; excess > 0 && len(elastic) > 0; excess-- {
		if widest := slices.MaxFunc(elastic, func(a, b *laidOut) int { return a.width - b.width }); widest.width > narrowest {
			widest.width--
		}
	}
}

func (c *Console) printRow(columns []*laidOut, row int, style Style) {
	last := len(columns) - 1
	for _, column := range columns[:last] {
		fmt.Fprintf(c.Out, "%-*s", column.width+gap, column.fit(row))
	}
	c.Line(style, "%s", columns[last].fit(row))
}

// fit never joins the start of one item to the end of another, which would read as a path that does not exist.
func (l *laidOut) fit(row int) string {
	items := strings.Split(string(l.cells[row]), ",")
	if !l.list || len(items) == 1 || len(l.cells[row]) <= l.width {
		return elide(l.cells[row], l.width)
	}
	for kept := len(items) - 1; ; kept-- {
		shown, more := []rune(strings.Join(items[:kept], ",")), fmt.Sprintf(" +%d", len(items)-kept)
		if room := l.width - len(more); len(shown) <= room || kept == 1 {
			return elide(shown, room) + more
		}
	}
}

// elide keeps more of the end, where names and paths differ.
func elide(cell []rune, width int) string {
	const dots = "..."
	if len(cell) <= width {
		return string(cell)
	}
	head := (width - len(dots)) / 3
	return string(cell[:head]) + dots + string(cell[len(cell)-(width-len(dots)-head):])
}

func (c *Console) printNotes(notes []string) {
	printed := sets.New[string]()
	for _, note := range notes {
		if note == "" || printed.Has(note) {
			continue
		}
		if len(printed) == 0 {
			c.Line(Plain, "")
		}
		printed.Insert(note)
		c.Line(Plain, "%s", note)
	}
}
