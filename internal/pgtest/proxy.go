package pgtest

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy stands between clients and a server on loopback, and breaks their connections on request.
type Proxy struct {
	Port int

	mu    sync.Mutex
	links []*link
}

type link struct {
	client, server net.Conn
	silent, over   atomic.Bool
}

// NewProxy listens until the test ends.
func NewProxy(t testing.TB, server *Server) *Proxy {
	t.Helper()
	listener := listen(t)
	p := &Proxy{Port: listener.Addr().(*net.TCPAddr).Port}
	t.Cleanup(func() {
		_ = listener.Close()
		p.each(func(l *link) { l.close() })
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", server.Port()))
			if err != nil {
				_ = client.Close()
				continue
			}
			l := &link{client: client, server: upstream}
			p.mu.Lock()
			p.links = append(p.links, l)
			p.mu.Unlock()
			go l.relay(client, upstream)
			go l.relay(upstream, client)
		}
	}()
	return p
}

func (l *link) relay(from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if l.silent.Load() {
			return
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			l.close()
			return
		}
	}
}

func (l *link) close() {
	l.over.Store(true)
	_, _ = l.client.Close(), l.server.Close()
}

func (p *Proxy) each(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var open []*link
	for _, l := range p.links {
		if !l.over.Load() {
			open = append(open, l)
			do(l)
		}
	}
	p.links = open
}

// Cut closes the connections for which chosen says so.
func (p *Proxy) Cut(chosen func() bool) {
	p.each(func(l *link) {
		if chosen() {
			l.close()
		}
	})
}

// Silence makes the chosen connections carry nothing any more, without either end being told.
func (p *Proxy) Silence(chosen func() bool) {
	p.each(func(l *link) { l.silent.CompareAndSwap(false, chosen()) })
}
