// Command demo shows graft at work between two real control planes on loopback.
//
// "demo demo" goes through a bundle's life and cleans up. "demo playground"
// applies the same bundle and keeps everything running until it is interrupted.
// "demo demo-ui" does that with a fleet in trouble, and its web page.
// Each step is a command that a user could type, and the demo fails if one does.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	script, ok := map[string]func(context.Context, *stage) error{"demo": demo, "playground": playground, "demo-ui": showUI}[os.Args[len(os.Args)-1]]
	if !ok {
		fmt.Fprintln(os.Stderr, "usage: demo demo|playground|demo-ui")
		os.Exit(2)
	}
	if err := perform(script); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func perform(script func(context.Context, *stage) error) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	s := &stage{}
	defer func() { err = errors.Join(err, s.stop()) }()
	if err := s.start(); err != nil {
		return err
	}
	return script(ctx, s)
}
