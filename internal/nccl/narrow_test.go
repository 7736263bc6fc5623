package nccl

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
)

// play runs rounds until there is nothing to learn. A pair passes unless fails says so.
func play(t *testing.T, nodes []Node, fails func(Pair) bool) (trials []Trial, rounds int) {
	t.Helper()
	for ; ; rounds++ {
		pairs, used := Next(nodes, trials), map[string]bool{}
		if len(pairs) == 0 {
			return trials, rounds
		}
		for _, pair := range pairs {
			if used[pair[0]] || used[pair[1]] || pair[0] == pair[1] {
				t.Fatalf("round %d uses a node twice: %v", rounds, pairs)
			}
			used[pair[0]], used[pair[1]] = true, true
			trials = append(trials, Trial{Pair: pair, Ended: true, Passed: !fails(pair)})
		}
	}
}

func TestWhatSmallPoolsShow(t *testing.T) {
	// Each letter is a node of the group of that letter, and a capital is slow.
	for pool, want := range map[string][]Standing{
		"a":      {Untested},
		"aa":     {Good, Good},
		"aA":     {Suspect, Suspect},
		"aaa":    {Good, Good, Good},
		"Aaa":    {Bad, Good, Good},
		"aaA":    {Good, Good, Bad},
		"aAA":    {Suspect, Suspect, Suspect},
		"aAaA":   {Good, Bad, Good, Bad},
		"AAAA":   {Suspect, Suspect, Suspect, Suspect},
		"abC":    {Good, Good, Bad},
		"aabB":   {Good, Good, Good, Bad},
		"aaaBBB": {Good, Good, Good, GroupSuspect, GroupSuspect, GroupSuspect},
	} {
		var nodes []Node
		slow, wanted := map[string]bool{}, map[string]Standing{}
		for i, letter := range pool {
			name := fmt.Sprint(i)
			nodes, slow[name], wanted[name] = append(nodes, Node{Name: name, Group: string(letter | ' ')}), letter < 'a', want[i]
		}
		trials, _ := play(t, nodes, func(p Pair) bool { return slow[p[0]] || slow[p[1]] })
		if got := Judge(nodes, trials); !maps.Equal(got, wanted) {
			t.Errorf("%s: %v, want %v, after %v", pool, got, wanted, trials)
		}
	}
}

func TestOneMishapCondemnsNoNode(t *testing.T) {
	nodes := []Node{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}, {Name: "e"}}
	for unlucky := range 3 {
		n := -1
		trials, _ := play(t, nodes, func(Pair) bool { n++; return n == unlucky })
		for name, standing := range Judge(nodes, trials) {
			if standing != Good {
				t.Errorf("%s is %v after %v", name, standing, trials)
			}
		}
	}
}

func TestBusyAndEngagedNodesAreLeftAlone(t *testing.T) {
	nodes := []Node{{Name: "a"}, {Name: "b"}, {Name: "c", Busy: true}, {Name: "d"}, {Name: "e"}}
	if got := Next(nodes, []Trial{{Pair: Pair{"a", "b"}}}); len(got) != 1 || got[0] != (Pair{"d", "e"}) {
		t.Errorf("got %v", got)
	}
}

func TestNarrowingIsRightAndBriefForAnyPool(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		size, width := 2+random.IntN(2<<random.IntN(8)), []int{1, 2, 5, 18, 1000}[random.IntN(5)]
		share := []float64{0, 0.02, 0.1, 0.25, 0.5, 0.9, 1}[random.IntN(7)]
		var nodes []Node
		slow, group, goodIn := map[string]bool{}, map[string]string{}, map[string]int{}
		for i := range size {
			node := Node{Name: fmt.Sprint(i), Group: fmt.Sprint(i / width)}
			nodes, group[node.Name] = append(nodes, node), node.Group
			if random.Float64() < share {
				slow[node.Name] = true
			} else {
				goodIn[node.Group]++
			}
		}
		trials, rounds := play(t, nodes, func(p Pair) bool { return slow[p[0]] || slow[p[1]] })
		few := len(slow)*4 <= size
		if rounds > 2*mostRounds(size) || len(slow) == 0 && rounds > 2 || len(slow) == 1 && rounds > 4 {
			t.Errorf("seed %d: %d rounds for %d slow nodes of %d", seed, rounds, len(slow), size)
		}
		for name, standing := range Judge(nodes, trials) {
			want := Good
			if slow[name] {
				want = Bad
			}
			switch {
			case standing == want, standing == GroupSuspect && slow[name] && (goodIn[group[name]] == 0 || !few):
			case standing != Suspect || few:
				t.Errorf("seed %d: node %s is %v, want %v, with %d slow of %d", seed, name, standing, want, len(slow), size)
			}
		}
		for _, trial := range trials {
			if a, b := group[trial.Pair[0]], group[trial.Pair[1]]; len(slow) == 0 && a != b && goodIn[a] > 1 {
				t.Errorf("seed %d: %v left a sound group", seed, trial.Pair)
			}
		}
	}
}
