package target

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgdyno/pgdyno/internal/connect"
)

// Address is a row of the store's targets, where no Conninfo means the store itself.
type Address struct {
	Name string `json:"name"`
	// Token marks the sessions that work for this server, among those of other stores and targets.
	Token    string  `json:"token"`
	Conninfo *string `json:"conninfo"`
}

// Target is a server and the way to it.
type Target struct {
	Address
	Config   *pgx.ConnConfig
	isSource bool
}

// Addresses finds the way to targets and sources, with the passwords that this process was given.
type Addresses struct {
	Store *pgx.ConnConfig
	// URLs are connection strings with passwords. Each serves the servers of its host, port and user.
	URLs []string
}

// Resolve finds the way to a target.
func (a Addresses) Resolve(address Address) (Target, error) {
	target := Target{Address: address, Config: a.Store}
	if address.Conninfo == nil {
		return target, nil
	}
	stored, err := connect.Parse(*address.Conninfo)
	if err != nil {
		return target, err
	}
	target.Config = stored
	for _, url := range a.URLs {
		given, err := connect.Parse(url)
		if public, _, _ := connect.WithoutPassword(url); err == nil && public == *address.Conninfo {
			target.Config = given
		} else if err == nil && given.Password != "" && sameAccount(given, stored) {
			stored.Password = given.Password
		}
	}
	return target, nil
}

func sameAccount(a, b *pgx.ConnConfig) bool {
	return a.Host == b.Host && a.Port == b.Port && a.User == b.User
}

// OpenSource starts a session that can only read.
func (a Addresses) OpenSource(ctx context.Context, address Address) (*Session, error) {
	source, err := a.Resolve(address)
	if err != nil {
		return nil, OnSource(connect.Unreachable(err))
	}
	source.isSource = true
	return source.Open(ctx, 0)
}
