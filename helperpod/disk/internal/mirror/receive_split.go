//go:build linux

package mirror

import (
	"sync"

	"golang.org/x/sys/unix"
)

// splitFiles are the open files that other streams may join, by their tickets.
type splitFiles struct {
	mu         sync.Mutex
	byTicket   map[int]incoming
	lastTicket int
}

// offer answers a Split.
func (s *splitFiles) offer(f *incoming) (*reply, error) {
	if f.joined || f.ticket != 0 {
		return nil, violation("it split a file twice")
	}
	// Otherwise XFS would fill the gaps between the streams with zeros.
	if err := unix.Ftruncate(f.fd, f.open.Size); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byTicket == nil {
		s.byTicket = map[int]incoming{}
	}
	s.lastTicket++
	f.ticket, f.size = s.lastTicket, sizeUnknown
	s.byTicket[f.ticket] = *f
	return &reply{Ticket: f.ticket}, nil
}

// join returns the file with descriptors of its own, which stay good whenever the sender has the first ones closed.
func (s *splitFiles) join(ticket int) (*incoming, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, isOpen := s.byTicket[ticket]
	if !isOpen {
		return nil, violation("no open file has the ticket %d", ticket)
	}
	sums, err := first.sums.duplicate()
	if err != nil {
		return nil, err
	}
	fd, err := duplicate(first.fd)
	if err != nil {
		sums.close()
		return nil, err
	}
	return &incoming{open: first.open, fd: fd, parent: first.parent, sums: sums, joined: true}, nil
}

// withdraw comes before the file is closed.
func (s *splitFiles) withdraw(f *incoming) {
	if f.ticket == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byTicket, f.ticket)
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }
