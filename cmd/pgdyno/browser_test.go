package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

var screenshots = flag.String("screenshots", "", "TestTheHTMLReportInABrowser saves its pages and their pictures in this `folder`")

// readPage reads the marks as a person would: from their places on the screen and the labels of the axes.
const readPage = `(() => {
	const folded = document.querySelectorAll('details:not([open])');
	folded.forEach(section => section.open = true);
	const centre = e => { const r = e.getBoundingClientRect(); return {x: r.x + r.width / 2, y: r.y + r.height / 2, top: r.top, bottom: r.bottom}; };
	const size = label => Math.log2(parseFloat(label) * 1024 ** ['kB', 'MB', 'GB', 'TB'].indexOf(label.slice(-2)));
	const scale = (ticks, side, read) => {
		const [a, b] = [ticks[0], ticks[ticks.length - 1]].map(t => [centre(t)[side], read(t.nextSibling.textContent)]);
		return at => a[1] + (at - a[0]) * (b[1] - a[1]) / (b[0] - a[0] || 1);
	};
	const page = {marks: [], bars: [], spots: [], folded: [...folded].map(section => section.parentNode.id).join(' '),
	              overflows: document.documentElement.scrollWidth > innerWidth, first: document.querySelector('h2').textContent,
	              paper: getComputedStyle(document.body).backgroundColor, foreign: document.querySelectorAll('script, img').length};
	for (const plot of document.querySelectorAll('.scatter')) {
		const x = scale(plot.querySelectorAll('.grid.x'), 'x', parseFloat), y = scale(plot.querySelectorAll('.grid.y'), 'y', parseFloat);
		for (const g of plot.querySelectorAll('.candidate')) {
			const at = g.querySelector('.shape').getScreenCTM();
			page.spots.push({section: plot.closest('section').id, candidate: g.dataset.candidate, picked: g.matches('.picked'),
			                 x: x(at.e), y: y(at.f), xPixel: x(1) - x(0), yPixel: y(0) - y(1)});
		}
	}
	for (const plot of document.querySelectorAll('.plot:not(.scatter)')) {
		const seconds = scale(plot.querySelectorAll('.grid.y'), 'y', parseFloat), doublings = scale(plot.querySelectorAll('.grid.x'), 'x', size);
		const box = plot.getBoundingClientRect(), place = e => e.getScreenCTM();
		const rings = [...plot.querySelectorAll('.pick circle')].map(place);
		for (const g of plot.querySelectorAll('.candidate')) {
			const at = place(g.querySelector('.shape')), band = g.querySelector('.interval');
			page.marks.push({
				subject: g.dataset.subject, candidate: g.dataset.candidate, forecast: g.matches('.forecast'), pixel: seconds(0) - seconds(1),
				kb: 2 ** doublings(at.e), span: doublings(box.right) - doublings(box.left), seconds: seconds(at.f),
				low: band ? seconds(box.top + band.y1.baseVal.value) : 0, high: band ? seconds(box.top + band.y2.baseVal.value) : 0,
				ringed: rings.some(r => r.e == at.e && r.f == at.f),
				dots: [...g.querySelectorAll('.trial')].map(d => ({attempt: +d.dataset.attempt, seconds: seconds(centre(d).y)}))});
		}
	}
	for (const [lane, row] of document.querySelectorAll('.lane').entries()) {
		const ticks = [...document.querySelectorAll('.ticks span')], [first, last] = [ticks[0], ticks[ticks.length - 1]];
		const pixel = last.textContent / (centre(last).x - centre(first).x), seconds = x => (x - centre(first).x) * pixel;
		for (const bar of row.children) {
			const box = bar.getBoundingClientRect();
			page.bars.push({lane: lane + 1, title: bar.title, from: seconds(box.left), to: seconds(box.right), pixel});
		}
	}
	return page;
})()`

type seenPage struct {
	Overflows bool       `json:"overflows"`
	First     string     `json:"first"`
	Folded    string     `json:"folded"`
	Paper     string     `json:"paper"`
	Foreign   int        `json:"foreign"`
	Marks     []seenMark `json:"marks"`
	Bars      []seenBar  `json:"bars"`
	Spots     []seenSpot `json:"spots"`
}

type seenSpot struct {
	Section   string  `json:"section"`
	Candidate string  `json:"candidate"`
	Picked    bool    `json:"picked"`
	X         float64 `json:"x"`
	Y         float64 `json:"y"`
	XPixel    float64 `json:"xPixel"`
	YPixel    float64 `json:"yPixel"`
}

type seenBar struct {
	Lane  int     `json:"lane"`
	Title string  `json:"title"`
	From  float64 `json:"from"`
	To    float64 `json:"to"`
	Pixel float64 `json:"pixel"`
}

type seenMark struct {
	Subject   string `json:"subject"`
	Candidate string `json:"candidate"`
	Forecast  bool   `json:"forecast"`
	Ringed    bool   `json:"ringed"`
	// Pixel is the seconds of one, and Span the doublings of memory across the picture.
	Pixel   float64 `json:"pixel"`
	Span    float64 `json:"span"`
	KB      float64 `json:"kb"`
	Seconds float64 `json:"seconds"`
	Low     float64 `json:"low"`
	High    float64 `json:"high"`
	Dots    []struct {
		Attempt int64   `json:"attempt"`
		Seconds float64 `json:"seconds"`
	} `json:"dots"`
}

// browser keeps the requests and the messages of its one tab.
type browser struct {
	ctx    context.Context
	mu     sync.Mutex
	events []string
}

func openBrowser(t *testing.T) *browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		pgtest.Lacks(t, "chromium")
	}
	ctx, stop := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.WSURLReadTimeout(2*time.Minute))...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := &browser{ctx: ctx}
	pgtest.Must(t, chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			b.events = append(b.events, e.Request.URL)
		case *log.EventEntryAdded, *runtime.EventConsoleAPICalled, *runtime.EventExceptionThrown:
			b.events = append(b.events, fmt.Sprintf("%T", e))
		}
	}))
	return b
}

// visit returns the page as it is shown, and what was requested and logged beside the file itself.
func (b *browser) visit(t *testing.T, path string, width int64, media, scheme string) (page seenPage, others []string) {
	t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Media: media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	pgtest.Must(t, err)
	pgtest.Must(t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 800), chromedp.Navigate("file://"+path)))
	page, err = chromedp.Run(b.ctx, chromedp.Evaluate[seenPage](readPage))
	pgtest.Must(t, err)
	if *screenshots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		pgtest.Must(t, err)
		pgtest.Must(t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", filepath.Base(path), width, media)), picture, 0o666))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, event := range b.events {
		if event != "file://"+path {
			others = append(others, event)
		}
	}
	b.events = nil
	return page, others
}

// expectMarks checks a page's marks against the views.
func expectMarks(t *testing.T, db *pgtest.DB, page seenPage, sweeps ...string) {
	t.Helper()
	type fact struct {
		Subject, Candidate string
		Seconds, Low, High float64
		KB                 float64
		Forecast, Picked   bool
		Trials             map[int64]float64
	}
	var facts []fact
	for _, sweep := range sweeps {
		facts = append(facts, decoded[[]fact](t, db.Text(`
			SELECT json_agg(f) FROM (
				SELECT m.*, m.share = 1 AND (subject, candidate) IN (SELECT subject, candidate FROM pgdyno.recommend($1)) AS picked
				FROM (SELECT subject, candidate, share, memory_kb AS kb, median_seconds AS seconds, low_seconds AS low, high_seconds AS high, false AS forecast,
				             (SELECT json_object_agg(attempt, t.seconds) FROM pgdyno.trials t WHERE outcome = 'ok' AND NOT warmup
				              AND (t.sweep, t.subject, t.settings, t.share) = (r.sweep, r.subject, r.settings, r.share)) AS trials
				      FROM pgdyno.results r WHERE sweep = $1
				      UNION ALL
				      SELECT subject, candidate, 1, memory_kb, seconds, low_seconds, high_seconds, true, NULL FROM pgdyno.forecast($1)
				      WHERE measured_seconds IS NULL AND $1 IN (SELECT sweep FROM pgdyno.samples)) m) f`, sweep))...)
	}
	if len(page.Marks) != len(facts) {
		t.Errorf("%d marks for %d results and forecasts", len(page.Marks), len(facts))
	}
	for _, f := range facts {
		shown := false
		for _, m := range page.Marks {
			near := func(a, b float64) bool { return math.Abs(a-b) <= m.Pixel }
			same := m.Subject == f.Subject && m.Candidate == f.Candidate && m.Forecast == f.Forecast && m.Ringed == f.Picked && len(m.Dots) == len(f.Trials) &&
				near(m.Seconds, f.Seconds) && near(m.Low, f.Low) && near(m.High, f.High) && math.Abs(math.Log2(m.KB/f.KB)) <= 0.021*m.Span
			for _, dot := range m.Dots {
				same = same && near(dot.Seconds, f.Trials[dot.Attempt])
			}
			shown = shown || same
		}
		if !shown {
			t.Errorf("no mark shows %+v", f)
		}
	}
}

// expectLanes checks a page's bars against the schedule for two jobs.
func expectLanes(t *testing.T, db *pgtest.DB, page seenPage, sweep string) {
	t.Helper()
	db.Expect(fmt.Sprint(len(page.Bars)), `SELECT count(*) FROM pgdyno.schedule($1, 2)`, sweep)
	for _, bar := range page.Bars {
		db.Expect("1", `SELECT count(*) FROM pgdyno.schedule($1, 2) WHERE starts_with($2, subject || ':') AND lane = $3
			AND abs(starts_at_seconds - $4) <= $6 AND abs(ends_at_seconds - $5) <= $6`,
			sweep, bar.Title, fmt.Sprint(bar.Lane), fmt.Sprint(bar.From), fmt.Sprint(bar.To), fmt.Sprint(bar.Pixel))
	}
}

func TestTheHTMLReportInABrowser(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db := pgtest.Store(t)
	c, b := cliOn(t, db), openBrowser(t)
	c.run("run", "--name", "small", "--rows", "50k", "--rounds", "3", "--vary", "maintenance_work_mem=1MB,3MB,64MB", "--settings", "max_parallel_maintenance_workers=0")
	c.run("run", "--name", "sampled", "--rows", "200k", "--ordering", "random", "--sample", "25%", "--confirm", "--rounds", "2",
		"--vary", "maintenance_work_mem=1MB,32MB,64MB", "--settings", "max_parallel_maintenance_workers=0")
	// The large one has made-up times.
	db.Exec(`CREATE TABLE orders AS SELECT i AS id, i AS customer FROM generate_series(1, 100) i;
		CREATE INDEX "orders_by_<script>alert(1)</script>_and_a_very_long_name" ON orders (id); CREATE INDEX orders_customer ON orders (customer);
		SELECT pgdyno.cancel(pgdyno.sweep(name => 'large', indexes_of => 'orders', vary => '{"max_parallel_maintenance_workers": [0, 1, 2, 4],
			"maintenance_work_mem": ["1MB", "4MB", "24MB", "64MB", "256MB", "512MB", "1GB", "2GB", "8GB"]}')), setseed(0.5);
		INSERT INTO _pgdyno.trial (candidate_id, round, outcome, seconds, table_rows, workers_launched, phases)
		SELECT c.id, r, 'ok', t, 100, c.workers, jsonb_build_object('scan', 0.5 * t, 'sort', t / ln(c.memory_kb), 'write', 0.3 * t)
		FROM _pgdyno.candidate c JOIN _pgdyno.subject j ON j.id = (_pgdyno.get_series(c.series_id)).subject_id AND j.name ~ '^orders', generate_series(1, 10) r,
		     LATERAL (SELECT (400 + 900 / (c.workers + 1.0)) * (1 + (ln(c.memory_kb) - 12) ^ 2 / 60) * (1 + random() / 8) + 0 * r) v (t)`)

	folder := t.TempDir()
	if *screenshots != "" {
		folder = *screenshots
	}
	for file, sweeps := range map[string][]string{"small": {"small"}, "sampled": {"sampled"}, "large": {"large"}, "both": {"small", "large"}} {
		path := filepath.Join(folder, file+".html")
		c.run(with(sweeps, "report", "-o", path)...)
		for _, view := range []struct {
			width                int64
			media, scheme, paper string
		}{{1100, "screen", "light", "rgb(255, 255, 255)"}, {360, "screen", "dark", "rgb(20, 23, 27)"}, {720, "print", "dark", "rgb(255, 255, 255)"}} {
			page, others := b.visit(t, path, view.width, view.media, view.scheme)
			pgtest.Contains(t, page.First, "Recommendation")
			if len(others) > 0 || page.Overflows || page.Foreign > 0 || page.Paper != view.paper {
				t.Errorf("%s at %+v: events %q, overflow %v, %d foreign elements, paper %s", file, view, others, page.Overflows, page.Foreign, page.Paper)
			}
			if strings.Contains(page.Folded, "times") != (file == "large") || strings.Contains(page.Folded, "evidence") == (file == "both") {
				t.Errorf("%s has these folded: %s", file, page.Folded)
			}
			expectMarks(t, db, page, sweeps...)
		}
	}

	c.run("run", "--name", "rebuild", "--indexes-of", "public.*", "--jobs", "2", "-o", filepath.Join(folder, "rebuild.html"))
	page, others := b.visit(t, filepath.Join(folder, "rebuild.html"), 360, "screen", "light")
	if len(others) > 0 || page.Overflows || page.Foreign > 0 {
		t.Errorf("the lanes: events %q, overflow %v, %d foreign elements", others, page.Overflows, page.Foreign)
	}
	expectLanes(t, db, page, "rebuild")

	if _, others := b.visit(t, writeFile(t, "bad.html", `<h2>x</h2><img src="none.png"><script>console.error(1)</script>`), 400, "screen", "light"); len(others) < 2 {
		t.Errorf("a request and an error went unseen: %q", others)
	}
}

func TestThePicturesOfComparedDefinitions(t *testing.T) {
	pgtest.Slow(t)
	t.Parallel()
	db, path := pgtest.Shared(t, 18).Store(t), filepath.Join(cmp.Or(*screenshots, t.TempDir()), "definitions.html")
	db.Extension("vector")
	cliOn(t, db).run("run", "--name", "s", "--rows", "1000", "--key", "vector(16)", "--ordering", "random",
		"--definition", "hnsw (id vector_l2_ops)", "--vary", "m=4,8", "--recall", "80%", "-o", path)
	page, others := openBrowser(t).visit(t, path, 360, "screen", "light")
	if len(others) > 0 || page.Overflows {
		t.Errorf("events %q, overflow %v", others, page.Overflows)
	}
	const facts = `(SELECT 'recall', candidate, picked, median_ms, recall FROM pgdyno.queries UNION ALL
		SELECT 'sizes', candidate, picked, seconds, index_bytes / 2 ^ 20 FROM pgdyno.definitions('s')) facts (section, candidate, picked, x, y)`
	db.Expect(fmt.Sprint(len(page.Spots)), `SELECT count(*) FROM `+facts)
	for _, s := range page.Spots {
		db.Expect("t", fmt.Sprintf(`SELECT count(*) > 0 FROM %s WHERE (section, candidate, picked) = ($1, $2, %t)
			AND abs(x - %g) <= %g AND abs(y - %g) <= %g`, facts, s.Picked, s.X, s.XPixel, s.Y, s.YPixel), s.Section, s.Candidate)
	}
}
