package controller

import "github.com/graft/graft/internal/options"

// Options configure one graft process. They mirror the flags of `graft run`, which hold the defaults.
type Options = options.Options

// Election configures the Lease that lets one replica work at a time.
type Election = options.Election
