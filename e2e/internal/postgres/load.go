package postgres

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

// transaction is pgbench's own, and also writes into the history which connection it came from.
const transaction = `\set aid random(1, 100000 * :scale)
\set bid random(1, :scale)
\set tid random(1, 10 * :scale)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = :bid;
INSERT INTO pgbench_history VALUES (:tid, :bid, :aid, :delta, CURRENT_TIMESTAMP, :run || '-' || :client_id);
END;`

// runLoad starts pgbench again whenever it ends, as an application would reconnect, for as long as the file $1/running exists.
// pgbench logs a transaction once the server has acknowledged it.
const runLoad = `
cd "$1"
rm -f ended
while [[ -e running ]]; do
  run=$(date +%s%3N)
  pgbench -n -f transaction -s "$2" -R "$3" -D run="$run" -c 2 -T 3 -l --log-prefix="log.$run" || sleep 0.2
done </dev/null >output 2>&1 && touch ended &`

// countAcknowledged prints a line for each connection: its name, and how many of its transactions succeeded.
const countAcknowledged = `cd "$1"; for log in log.*; do IFS=. read -r _ run _ <<<"$log"; sed "s/ .*//; s/^/$run-/" "$log"; done | sort | uniq -c`

// Load is pgbench at work on a server.
type Load struct {
	db   *Server
	dir  string
	stop func()
}

// Fill makes pgbench's tables. Each unit of scale is about 15 MiB, unless further options of pgbench say otherwise.
func (db *Server) Fill(scale int, options ...string) {
	db.s.T.Helper()
	// A large one takes longer than a command may.
	status := path.Join(db.s.Root, "fill-"+db.Name)
	db.Client(`mkdir -p "${2%/*}"; touch "$2"; pgbench -i -I dtGvp -q -s "$1" "${@:3}" </dev/null >"$2" 2>&1 &`,
		append([]string{strconv.Itoa(scale), status}, options...)...)
	db.s.AwaitWithin(3*time.Minute+time.Duration(scale)*3*time.Second, "pgbench to fill its tables", func() error {
		if output := db.s.ReadFile(clientNode, status); !strings.Contains(output, "done in") {
			return errors.New(output)
		}
		return nil
	})
}

// StartLoad writes to a server that has been filled, at this many transactions a second, and returns once some have been stored.
func (db *Server) StartLoad(perSecond int) *Load {
	db.s.T.Helper()
	l := &Load{db: db, dir: path.Join(db.s.Root, "pgbench-"+db.Name)}
	db.s.WriteFile(clientNode, l.dir+"/transaction", transaction)
	db.s.WriteFile(clientNode, l.dir+"/running", "")
	l.stop = db.s.Defer(func() {
		db.s.Sh(clientNode, `rm "$1/running"`, l.dir)
		db.s.Await("pgbench to end", func() error {
			_, err := db.s.TrySh(clientNode, `test -e "$1/ended"`, l.dir)
			return err
		})
	})
	db.Client(runLoad, l.dir, db.SQL("select count(*) from pgbench_branches"), strconv.Itoa(perSecond))
	l.AwaitProgress()
	return l
}

// AwaitProgress waits until the server has stored further transactions.
func (l *Load) AwaitProgress() {
	l.db.s.T.Helper()
	l.db.AwaitReady()
	const count = "select count(*) from pgbench_history"
	before := l.db.SQL(count)
	l.db.s.Await("pgbench to write", func() error {
		if l.db.SQL(count) == before {
			return fmt.Errorf("%s transactions still, and this from pgbench: %s", before, l.db.s.Sh(clientNode, `tail -5 "$1/output"`, l.dir))
		}
		return nil
	})
}

// Acknowledged has the number of transactions that each of a load's connections saw succeed.
type Acknowledged map[string]int

// Stop ends the load.
func (l *Load) Stop() Acknowledged {
	l.db.s.T.Helper()
	l.stop()
	return l.db.parseCounts(l.db.s.Sh(clientNode, countAcknowledged, l.dir))
}

// ExpectAll fails unless the server has every acknowledged transaction, and its accounts add up.
func (db *Server) ExpectAll(acknowledged Acknowledged) {
	db.s.T.Helper()
	stored := db.parseCounts(db.SQL("select count(*) || ' ' || filler from pgbench_history group by filler"))
	total := 0
	for connection, count := range acknowledged {
		if total += count; stored[connection] < count {
			db.s.T.Errorf("connection %s saw %d transactions succeed, and the database has %d", connection, count, stored[connection])
		}
	}
	if total == 0 {
		db.s.T.Error("no transaction was acknowledged, so nothing is proved")
	}
	db.s.T.Logf("%d transactions were acknowledged, on %d connections", total, len(acknowledged))
	db.ExpectBalanced()
}

// ExpectBalanced fails unless each of pgbench's transactions is there in full or not at all.
func (db *Server) ExpectBalanced() {
	db.s.T.Helper()
	sums := db.SQL(`select sum(abalance) from pgbench_accounts union select sum(tbalance) from pgbench_tellers
		union select sum(bbalance) from pgbench_branches union select coalesce(sum(delta), 0) from pgbench_history`)
	if strings.Contains(sums, "\n") {
		db.s.T.Errorf("the balances and the history should have one sum, and have %q", sums)
	}
}

func (db *Server) parseCounts(text string) Acknowledged {
	db.s.T.Helper()
	counts := Acknowledged{}
	for line := range strings.Lines(text) {
		var count int
		var connection string
		_, err := fmt.Sscan(line, &count, &connection)
		db.s.Must(err)
		counts[connection] = count
	}
	return counts
}
