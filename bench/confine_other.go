//go:build !linux

package main

import (
	"errors"
	"os/exec"
)

var errNoNamespaces = errors.New("it runs only in a network namespace, which takes Linux")

func confined(string, string) (*exec.Cmd, error) { return nil, errNoNamespaces }

func runConfined([]string) error { return errNoNamespaces }
