package controlplane

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of the times in /proc.
const tick = 10 * time.Millisecond

// CPU returns the processor time that a running process has used. It needs Linux.
func (p *Process) CPU() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		return 0, err
	}
	_, afterName, _ := strings.Cut(string(stat), ") ")
	fields := strings.Fields(afterName)
	user, userErr := strconv.Atoi(fields[11])
	system, systemErr := strconv.Atoi(fields[12])
	return time.Duration(user+system) * tick, errors.Join(userErr, systemErr)
}

// PeakMemory returns the most bytes that a running process has had resident. It needs Linux.
func (p *Process) PeakMemory() (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(peak, &kibibytes)
	return kibibytes << 10, err
}

// CPU returns the processor time that etcd and the API server have used.
func (c *ControlPlane) CPU() (time.Duration, error) {
	etcd, etcdErr := c.etcd.CPU()
	apiServer, apiServerErr := c.apiServer.CPU()
	return etcd + apiServer, errors.Join(etcdErr, apiServerErr)
}
