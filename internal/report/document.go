package report

import (
	"slices"
	"strings"
)

// Document is a report in the parts that text, Markdown and HTML draw.
type Document struct {
	Title, Subtitle string
	Sections        []section
	// isTight text has no blank line before any Joined section.
	isTight bool
}

type section struct {
	ID, Heading string
	Blocks      []block
	// Legend explains its tables or pictures, and Key the marks that they have only in text.
	Legend, Key string
	// Drawn sections have nothing but pictures.
	Drawn bool
	// Folded sections open on a click, and in text with --details.
	Folded bool
	// In text, a Bare section goes without its heading, and a Joined one follows a list without a blank line.
	Bare, Joined bool
}

// block has one of its fields, besides Apart.
type block struct {
	Heading, Paragraph, Aside string
	Code                      *code
	Facts                     []fact
	// Command is for text, and is never broken.
	Command *fact
	Notes   []note
	Table   *table
	Plot    *plot
	Phases  *phaseChart
	Lanes   *laneChart
	// Apart has a blank line before it in text.
	Apart bool
}

// fact is one part of an answer.
type fact struct{ Label, Words string }

// note is an item of a list: what was found, what to do, and perhaps a query for that.
type note struct{ Code, Message, Hint, Query string }

type code struct {
	Language   string
	Statements []string
}

// Text has each statement on a line of its own.
func (c code) Text() string { return strings.Join(c.Statements, "\n") }

func (b block) isEmpty() bool {
	return b.Heading+b.Paragraph+b.Aside == "" && len(b.Facts)+len(b.Notes) == 0 && (b.Table == nil || len(b.Table.Rows) == 0) &&
		b.Code == nil && b.Command == nil && b.Plot == nil && b.Phases == nil && b.Lanes == nil
}

// add leaves out empty blocks, and a section that has no others.
func (d *Document) add(s section, blocks ...block) {
	if s.Blocks = slices.DeleteFunc(blocks, block.isEmpty); len(s.Blocks) > 0 {
		d.Sections = append(d.Sections, s)
	}
}

// titled is nothing for a table without rows.
func titled(title string, t table) []block {
	if len(t.Rows) == 0 {
		return nil
	}
	return []block{{Heading: title, Apart: true}, {Table: &t}}
}
