package rig

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of the times in /proc.
const tick = 10 * time.Millisecond

// Usage is processor time, by who spent it.
type Usage struct {
	Contender, Postgres, Harness time.Duration
	Idle                         time.Duration // summed over the processors, waits for the disk included
}

// ReadUsage returns the totals so far.
func ReadUsage(contender *Process, server *Postgres) Usage {
	const idle, ioWait = 4, 5
	machine := numbers(readText("/proc/stat"))
	usage := Usage{
		Contender: processorTime(contender.command.Process.Pid),
		Harness:   processorTime(os.Getpid()),
		Idle:      time.Duration(machine[idle]+machine[ioWait]) * tick,
	}
	postmaster := server.process.command.Process.Pid
	everyone, _ := os.ReadDir("/proc")
	for _, entry := range everyone {
		pid, _ := strconv.Atoi(entry.Name())
		if parent, reaped := readStat(pid); pid == postmaster || parent == postmaster {
			usage.Postgres += processorTime(pid) + reaped
		}
	}
	return usage
}

// Since is what was spent after an earlier reading.
func (u Usage) Since(before Usage) Usage {
	return Usage{u.Contender - before.Contender, u.Postgres - before.Postgres, u.Harness - before.Harness, u.Idle - before.Idle}
}

// PeakMB is the most memory that the running process has had resident, in millions of bytes.
func (p *Process) PeakMB() float64 {
	return kilobytes(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid), "VmHWM") * 1024 / 1e6
}

// Hardware describes this machine.
func Hardware() string {
	return fmt.Sprintf("%d × %s, %.0f GiB, Linux %s", runtime.NumCPU(), labelled("/proc/cpuinfo", "model name"),
		kilobytes("/proc/meminfo", "MemTotal")/(1<<20), readText("/proc/sys/kernel/osrelease"))
}

// processorTime reads the process's CPU clock, because ticks would round each of many backends down to nothing.
func processorTime(pid int) time.Duration {
	const schedulerClock = 2
	var spent unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent) // zero for a process that has gone
	return time.Duration(spent.Nano())
}

// readStat returns a process's parent, and the time of its children that have ended.
func readStat(pid int) (parent int, reaped time.Duration) {
	// Places after the program's name, which may itself hold spaces.
	const parentID, reapedUser, reapedSystem = 1, 13, 14
	text := readText(fmt.Sprintf("/proc/%d/stat", pid))
	fields := numbers(text[strings.LastIndex(text, ")")+1:])
	if len(fields) <= reapedSystem {
		return 0, 0
	}
	return int(fields[parentID]), time.Duration(fields[reapedUser]+fields[reapedSystem]) * tick
}

func numbers(text string) (values []int64) {
	for field := range strings.FieldsSeq(text) {
		value, _ := strconv.ParseInt(field, 10, 64)
		values = append(values, value)
	}
	return values
}

func kilobytes(path, label string) float64 {
	value, _ := strconv.ParseFloat(strings.TrimSuffix(labelled(path, label), " kB"), 64)
	return value
}

func labelled(path, label string) string {
	for line := range strings.Lines(readText(path)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == label {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func readText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}
