package schema

// Capacity says how a pool's machines are obtained.
#Capacity: {
	// model is the way to obtain them. Any reservation, ordinary or not, is
	// "reservation". Default: "on-demand". A change replaces the machines in a
	// paced rollout.
	model?: #Model
	// reservation names a reservation in the cluster's zone, bare or as Google
	// spells it: projects/P/reservations/NAME/reservationBlocks/BLOCK. It is needed
	// with the model "reservation", and refused with any other. Default: none. A
	// change replaces the machines in a paced rollout.
	reservation?: string @want("the name of a reservation in the cluster's zone")
	// project owns a shared reservation. Default: the cluster's. A change replaces
	// the machines in a paced rollout.
	project?: #Project
	// block keeps the machines to one block of a dense reservation. Default: any.
	// A change replaces the machines in a paced rollout.
	block?: #Name
	// subBlock keeps them to one sub-block of block. Default: any. A change
	// replaces the machines in a paced rollout.
	subBlock?: #Name
	// runTime is how long Flex-start machines are asked for, from "10m" to "7d".
	// Google ends their jobs then, and the pool queues again. Default: "7d". A
	// change holds from the next request.
	runTime?: #Duration
}

// A Commitment is a promise to pay for some of a pool's machines for a term,
// whether they run or not. Nothing is bought until a person runs muster
// commitment buy, and no edit cancels it. It disturbs no machine.
#Commitment: {
	// term is how long it lasts.
	term!: "1y" | "3y"
	// machines is how many it covers. It does not follow the pool's size.
	machines!: int & >=1 & <=50000 @want("a whole number from 1 to 50000")
	// kind is Google's sort of commitment. Default: "resource".
	kind?: "resource" | "flexible"
}
