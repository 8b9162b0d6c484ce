package report_test

import (
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"pgregory.net/rapid"

	"github.com/pgdyno/pgdyno/internal/report"
	"github.com/pgdyno/pgdyno/internal/store"
)

var tag = regexp.MustCompile(`<[^>]*>`)

// Whatever the words, a Markdown renderer gives the same elements as for a plain word, and the words as they were.
func TestWordsStayWordsInMarkdown(t *testing.T) {
	renderer := goldmark.New(goldmark.WithExtensions(extension.GFM))
	render := func(words string) (tags, plain string) {
		sweep := sweepOf(store.Subject{Name: words, Reason: "x " + words, Runbook: []store.RunbookLine{{Text: "x\n" + words + "\n"}},
			Candidates: []store.Candidate{timed(words, 1, 2, 3)}})
		sweep.Name, sweep.Warnings = words, []store.Warning{{Message: words + " x"}}
		var out strings.Builder
		if err := renderer.Convert([]byte(report.Of(sweep).Markdown()), &out); err != nil {
			t.Fatal(err)
		}
		return strings.Join(tag.FindAllString(out.String(), -1), ""), html.UnescapeString(tag.ReplaceAllString(out.String(), ""))
	}
	wantTags, wantPlain := render("WORD")
	pieces := rapid.SampledFrom([]string{"a", "1", ".", ")", " ", "_", "*", "`", "```", "~", "|", `\`, "#", "-", "+", "=", "!", "[a](b)", "[ ]", "<b>", "&amp;", "http://a.example", "www.a.example", "é", ":"})
	rapid.Check(t, func(t *rapid.T) {
		words := strings.TrimSpace(strings.Join(rapid.SliceOfN(pieces, 1, 6).Draw(t, "pieces"), ""))
		if words == "" {
			t.Skip()
		}
		if tags, plain := render(words); tags != wantTags || plain != strings.ReplaceAll(wantPlain, "WORD", words) {
			t.Fatalf("%q became:\n%s\n%s", words, tags, plain)
		}
	})
}
