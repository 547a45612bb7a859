package settings

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/leaderelection"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// faults holds what is wrong with each flag's value, or nil.
func (s *Settings) faults() map[string]error {
	o, e := &s.options, &s.options.Election
	return map[string]error{
		"namespace":                      names(validation.IsDNS1123Label, o.Namespaces...),
		"extra-target-namespace":         names(validation.IsDNS1123Label, o.TargetNamespaces...),
		"trusted-namespace":              names(validation.IsDNS1123Label, o.Tenancy.Trusted...),
		"resource-class":                 class(o.ResourceClass),
		"shard":                          optionalName(o.Shard),
		"managed-by-label-value":         names(validation.IsValidLabelValue, o.ManagedBy),
		"source-burst":                   atLeast(0, s.source.burst),
		"target-burst":                   atLeast(0, s.target.burst),
		"max-concurrent-workers":         atLeast(1, o.Workers),
		"sync-period":                    atLeast(time.Millisecond, o.SyncPeriod),
		"cache-resync-period":            atLeast(0, o.CacheResyncPeriod),
		"cache-sync-timeout":             atLeast(time.Second, o.CacheSyncTimeout),
		"garbage-collector-sync-period":  atLeast(0, o.GarbageCollectorPeriod),
		"journal-retention":              atLeast(0, o.JournalRetention),
		"leader-election-id":             names(validation.IsDNS1123Subdomain, e.ID),
		"leader-election-namespace":      optionalName(e.Namespace),
		"leader-election-lease-duration": atLeast(time.Second, e.LeaseDuration),
		"leader-election-retry-period":   atLeast(time.Millisecond, e.RetryPeriod),
		"health-bind-address":            address(o.HealthAddress),
		"metrics-bind-address":           address(o.MetricsAddress),
		"log-level":                      oneOf(s.logLevel, slices.Sorted(maps.Keys(logLevels))...),
		"log-format":                     oneOf(s.logFormat, "json", "text"),
	}
}

func (s *Settings) check(flag string) error { return s.faults()[flag] }

func (s *Settings) validate() error {
	faults := s.faults()
	var errs []error
	for _, flag := range slices.Sorted(maps.Keys(faults)) {
		if faults[flag] != nil {
			errs = append(errs, fmt.Errorf("--%s: %w", flag, faults[flag]))
		}
	}
	return errors.Join(append(errs, s.validateCombinations())...)
}

func (s *Settings) validateCombinations() error {
	o, e := &s.options, &s.options.Election
	switch {
	case o.Shard != "" && o.ResourceClass == resourcesv1alpha1.AllClasses:
		return errors.New("--shard serves Targets, which --resource-class=* turns off; drop one of the two")
	case len(o.Tenancy.Trusted) > 0 && !o.Tenancy.Enabled:
		return errors.New("without --tenants every namespace is trusted; add it, or drop --trusted-namespace")
	case e.Enabled && e.LeaseDuration <= e.RenewDeadline:
		return errors.New("--leader-election-lease-duration must be longer than --leader-election-renew-deadline")
	case e.Enabled && float64(e.RenewDeadline) <= leaderelection.JitterFactor*float64(e.RetryPeriod):
		return fmt.Errorf("--leader-election-renew-deadline must be over %v times --leader-election-retry-period", leaderelection.JitterFactor)
	}
	return nil
}

func names(rule func(string) []string, values ...string) error {
	for _, value := range values {
		if value == "" {
			return errors.New("must not be empty")
		}
		if problems := rule(value); len(problems) > 0 {
			return fmt.Errorf("%q is not valid: %s", value, problems[0])
		}
	}
	return nil
}

func optionalName(value string) error {
	if value == "" {
		return nil
	}
	return names(validation.IsDNS1123Label, value)
}

func class(value string) error {
	if finalizer := resourcesv1alpha1.Finalizer(value); value != "" && len(validation.IsQualifiedName(finalizer)) > 0 {
		return fmt.Errorf("%q does not make a valid finalizer (%s); use a short name of letters, digits and dashes", value, finalizer)
	}
	return nil
}

func atLeast[T int | time.Duration](least, value T) error {
	if value < least {
		return fmt.Errorf("%v is too small; the least is %v", value, least)
	}
	return nil
}

func address(value string) error {
	_, port, _ := net.SplitHostPort(value)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && value != "0" {
		return fmt.Errorf("%q is not an address; use [host]:port, or 0 to serve nothing", value)
	}
	return nil
}

func oneOf(value string, allowed ...string) error {
	if !slices.Contains(allowed, value) {
		return fmt.Errorf("%q is not a valid value; use one of: %s", value, strings.Join(allowed, ", "))
	}
	return nil
}
