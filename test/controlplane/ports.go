package controlplane

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below the range that systems give to outgoing connections,
// so that none is taken before its server starts, or while it restarts.
const firstPort, portCount = 12000, 20000

// reservations hold the UDP port of the same number as each TCP port that was
// handed out. That keeps other test processes off it until this one ends.
var reservations sync.Map

// FreeAddress returns a loopback host:port that nothing listens on, and that no other test is given.
func FreeAddress() (string, error) {
	ports, err := freePorts(1)
	if err != nil {
		return "", err
	}
	return loopback(ports[0]), nil
}

func freePorts(count int) ([]int, error) {
	var ports []int
	for attempt := 0; len(ports) < count; attempt++ {
		port := firstPort + rand.IntN(portCount)
		if err := reserve(port); err == nil {
			ports = append(ports, port)
		} else if attempt > 1000 {
			return nil, fmt.Errorf("finding a free port: %w", err)
		}
	}
	return ports, nil
}

func reserve(port int) error {
	reservation, err := net.ListenPacket("udp", loopback(port))
	if err != nil {
		return err
	}
	reservations.Store(port, reservation)
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
