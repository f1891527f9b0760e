package store

import (
	"context"
	"fmt"
	"time"

	"github.com/weirkit/weir/policy"
)

// A Queue keeps jobs. It knows only records, their states and their due times:
// retries, waits and schedules are written once, above it, in package job.
//
// Time is the store's own, read once for each call, to the microsecond. Every
// method is safe for concurrent use, and shares no memory with its caller once
// it returns. After an error that matches [ErrUnavailable], a write may or may
// not have happened.
type Queue interface {
	// PutJobs writes whole records, all or none. It writes, and reports true, if
	// each still has the given Revision, where 0 means that there is no record of
	// that ID. It then sets each one's Revision, Due and Added to what it stored,
	// and its Delay to 0. It refuses what [ValidateJobs] refuses.
	PutJobs(ctx context.Context, jobs ...*Job) (bool, error)

	// GetJob returns a record and the store's time. If there is none, the record
	// has the ID and nothing else.
	GetJob(ctx context.Context, id string) (j Job, now time.Time, err error)

	// ClaimJobs leases jobs that are due, earliest first. It passes over records
	// of an unknown format, and may leave some for the next call if they are large.
	ClaimJobs(ctx context.Context, c *Claim) error

	// DeadJobs returns dead letters in order of Due, and then of the bytes of ID.
	// It may return fewer than p.Max, but none only if there are no more. One that
	// cannot be read has only its ID, State and Due, and an Error that says why.
	DeadJobs(ctx context.Context, p DeadPage) ([]Job, error)

	// CountJobs counts the pending, running and dead jobs of each name that has
	// any, in order of name. Its cost does not grow with the number of jobs.
	CountJobs(ctx context.Context) ([]JobCount, error)
}

// Sizes that every [Queue] must agree on, in bytes.
const (
	// MaxPayload bounds [Job.Args].
	MaxPayload = 1 << 20
	// MaxProgress bounds [Job.Progress].
	MaxProgress = 4 << 20
	// MaxJobText bounds each of [Job.ID], [Job.Name], [Job.Error] and [Job.Link].
	MaxJobText = 4 << 10
)

// A JobState says where a record stands, and so what its Due means. The numbers
// are stored.
type JobState uint8

// The states of a record. Only the last two expire.
const (
	// JobPending can be claimed from Due on.
	JobPending JobState = iota + 1
	// JobRunning is leased until Due, and can be claimed again from then on.
	JobRunning
	// JobDead is a dead letter, and has been since Due.
	JobDead
	// JobDone keeps the ID of a finished job taken. From Due on it is no record.
	JobDone
	// JobMemo is no job, but a value that must change atomically with one, such as
	// the last occurrence of a schedule. From Due on it is no record.
	JobMemo
)

// String returns "pending", "running", "dead", "done" or "memo".
func (s JobState) String() string {
	if s < JobPending || s > JobMemo {
		return fmt.Sprintf("JobState(%d)", uint8(s))
	}
	return [...]string{"pending", "running", "dead", "done", "memo"}[s-JobPending]
}

// A Job is one record of a [Queue]. A new dead letter needs only an ID, a Name
// and the state [JobDead], with Args, Attempts and Error to describe it.
type Job struct {
	// ID is unique in the queue. Package job makes it of the name, a colon and a
	// text of the user's or a random one.
	ID string
	// Name says which function runs the job. It is the same in every write of a
	// record.
	Name string
	// State is where the record stands.
	State JobState
	// Revision changes with each write or claim, to a value that is not 0 and
	// that this ID has not had before.
	Revision uint64

	// Due is explained by State. A write in which it is zero stores the store's
	// time plus Delay. Either way it is kept between the Unix epoch and [MaxWait]
	// from now.
	Due time.Time
	// Delay is not stored: see Due.
	Delay time.Duration
	// Added is when the record was made. A write in which it is zero stores the
	// store's time.
	Added time.Time

	// Owner is the [Claim.Owner] of the last claim.
	Owner uint64
	// Lapses goes up by one when a job is claimed while it is [JobRunning].
	Lapses int

	// Args are the job's arguments, as JSON. The store interprets neither this
	// field nor any below it.
	Args []byte
	// Progress belongs to package job, and is empty in a new record.
	Progress []byte
	// Attempts counts the runs that failed.
	Attempts int
	// Error is the text of the last failure, without secrets.
	Error string
	// Link names the trace that added the job.
	Link string
}

// ValidateJobs returns nil if jobs can be the arguments of [Queue.PutJobs], and
// otherwise an error that matches [policy.ErrInvalid].
func ValidateJobs(jobs ...*Job) error {
	for i, j := range jobs {
		text := max(len(j.ID), len(j.Name), len(j.Error), len(j.Link))
		switch {
		case j.ID == "" || j.Name == "":
			return fmt.Errorf("%w job: it needs an ID and a name", policy.ErrInvalid)
		case text > MaxJobText:
			return fmt.Errorf("%w job: its ID, name, error or link has %d bytes; the most is %d", policy.ErrInvalid, text, MaxJobText)
		case j.State < JobPending || j.State > JobMemo:
			return fmt.Errorf("%w job %q: %v is no state", policy.ErrInvalid, j.Name, j.State)
		case len(j.Args) > MaxPayload:
			return fmt.Errorf("%w job %q: its payload has %d bytes; the most is %d (1 MiB)", policy.ErrInvalid, j.Name, len(j.Args), MaxPayload)
		case len(j.Progress) > MaxProgress:
			return fmt.Errorf("%w job %q: its progress has %d bytes; the most is %d", policy.ErrInvalid, j.Name, len(j.Progress), MaxProgress)
		case j.Attempts < 0 || j.Lapses < 0:
			return fmt.Errorf("%w job %q: its attempts and lapses must not be negative", policy.ErrInvalid, j.Name)
		}
		for _, earlier := range jobs[:i] {
			if earlier.ID == j.ID {
				return fmt.Errorf("%w job %q: one write has its ID twice", policy.ErrInvalid, j.Name)
			}
		}
	}
	return nil
}

// A Claim is the question and the answer of [Queue.ClaimJobs].
type Claim struct {
	// Names are the names to claim among, each given once.
	Names []string
	// Max is the most jobs to claim, from 1 to 1,000.
	Max int
	// Lease is how long the jobs are held, above 0.
	Lease time.Duration
	// Owner is random and new for each claim. By it a worker that is unsure of a
	// write can tell whether the job is still its own.
	Owner uint64

	// Jobs is set by the store: the claimed jobs as they now stand, [JobRunning]
	// and due at the end of the lease.
	Jobs []Job
	// Now is set by the store: its clock.
	Now time.Time
	// Next is set by the store if it claimed fewer than Max: the earliest Due of
	// the other pending and running jobs of Names, or zero if there are none.
	Next time.Time
	// Changed is set by a store that sees every write and runs on real time. It is
	// closed at the next write of a pending job. Workers poll a store that leaves
	// it nil.
	Changed <-chan struct{}
}

// A DeadPage selects dead letters for [Queue.DeadJobs].
type DeadPage struct {
	// AfterDue and AfterID are those of the last record of the page before, which
	// need not exist any more. They are zero for the first page.
	AfterDue time.Time
	AfterID  string
	// Max is the most records to return, at least 1.
	Max int
}

// A JobCount is the depth of the queue for one name.
type JobCount struct {
	// Name is the jobs' name.
	Name string
	// Pending, Running and Dead count the jobs in those states, due or not.
	Pending, Running, Dead int
}
