package v1alpha1

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strconv"
)

// joinPairs makes one setting of each two fields that share a flag.
func (f *File) joinPairs() error {
	return errors.Join(f.joinAddress(metrics, "8080"), f.joinAddress(probes, "8081"), f.joinCollector())
}

func (f *File) joinAddress(section, defaultPort string) error {
	host, hasHost := f.take(section + "bindAddress")
	port, hasPort := f.take(section + "port")
	if !hasHost && !hasPort {
		return nil
	}
	if _, err := strconv.ParseUint(port.Value, 10, 16); hasPort && err != nil {
		return port.Errorf("%q is not a port number", port.Value)
	}
	if port.Value == "0" { // Gardener writes 0 for a port that was not set.
		port.Value = ""
	}
	joined := cmp.Or(host, port)
	joined.Value = net.JoinHostPort(host.Value, cmp.Or(port.Value, defaultPort))
	f.Settings = append(f.Settings, joined)
	return nil
}

func (f *File) joinCollector() error {
	period, _ := f.take(collector + "syncPeriod")
	enabled, isSet := f.take(collector + "enabled")
	if !isSet {
		return nil
	}
	if isOn, err := enabled.Bool(); !isOn {
		return err
	}
	enabled.Value = cmp.Or(period.Value, "1h")
	f.Settings = append(f.Settings, enabled)
	return nil
}

// take removes a setting and returns it.
func (f *File) take(path string) (Setting, bool) {
	i := slices.IndexFunc(f.Settings, func(s Setting) bool { return s.Path == path })
	if i < 0 {
		return Setting{}, false
	}
	setting := f.Settings[i]
	f.Settings = slices.Delete(f.Settings, i, i+1)
	return setting, true
}
