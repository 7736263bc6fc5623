// Package schema says what a config repo may hold.
//
// No default is written here as a CUE default, because two defaults cancel
// out: muster applies its own after the team's. The attributes word muster's
// messages. @want describes a value and @key the names in a map. @needed marks
// a field that every cluster needs, but that the shared files may leave out.
package schema

// A Fleet holds the settings of the whole repo. Only the files directly in
// clusters/ may set it.
#Fleet: {
	// name marks every cloud resource, and muster touches only what carries the
	// mark. Give each repo that shares a project its own. Default: "default".
	// After a change, muster no longer recognises the clusters that exist.
	name?: #Name
	// store is where records are kept: gs://BUCKET[/PREFIX], or a directory,
	// relative to the repo unless it is absolute. Default: ".muster". A change
	// disturbs no machine, but the records are not moved.
	store?: =~"^(gs://[a-z0-9][-_.a-z0-9]+[a-z0-9](/[^\\s]*)?|[^:~\\s][^:\\n]*)$" @want("gs://BUCKET[/PREFIX] or the path of a directory, without ~")
	// machineTypes adds to the catalogue, by Google's name for the type. An
	// entry for a type that muster knows overrides the facts that it gives.
	// Default: none.
	machineTypes?: [#Name]: #MachineType
	// limits bound what the clusters may ask for. A preview uses the base
	// branch's. Default: none.
	limits?: #Limits
	// waivers each let one cluster past one rule for a time, under a name of your
	// choice. A preview uses the base branch's. Default: none.
	waivers?: [#Name]: #Waiver
	// prices override the list prices, and supply those that muster lacks. A
	// preview uses the base branch's. Default: none.
	prices?: #Prices
	// firewalls holds groups of firewall rules, as GROUP: RULE: {...}. A cluster
	// uses one by naming it in firewall.groups. Default: none. A change applies in
	// place, in every cluster that uses the group.
	firewalls?: [#Name]: [#Name]: #FirewallRule
	// console gives people their roles in the console of muster serve. Default:
	// none, and nobody who signs in sees anything.
	console?: #Console
}

// Limits bound what the clusters of a fleet may ask for. Changing one disturbs
// no machine.
#Limits: {
	// monthlyBudget is the most that all clusters together may cost. Default: no
	// limit.
	monthlyBudget?: #Budget
	// clusterMonthlyBudget is the most that any one cluster may cost, unless it
	// has an entry in clusters. Default: no limit.
	clusterMonthlyBudget?: #Budget
	// clusters holds the limits of single clusters, by name. Default: none.
	clusters?: [#Name]: #ClusterLimits
	// machineTypes lists the types and families that may be used, in either case,
	// where * stands for any text. A head or login node may always have its
	// default type. Default: any type.
	machineTypes?: [...#TypePattern]
}

// ClusterLimits bound one cluster.
#ClusterLimits: {
	// monthlyBudget is the most that it may cost, in place of clusterMonthlyBudget.
	monthlyBudget!: #Budget
}

// A Waiver turns one rule's denials of one cluster into warnings.
#Waiver: {
	// rule is a name that muster policy list shows as waivable.
	rule!: =~"^[^\\s\\pC]{1,200}$" @want("the name of a rule, such as \"cluster-budget\"")
	// cluster is the one cluster that it covers.
	cluster!: #Name
	// reason is shown with each denial that it waives.
	reason!: =~"^[^\\pC]{1,300}$" & =~"[^\\s\\pZ]" @want("one line of up to 300 characters that says why")
	// expires is its last day, in UTC.
	expires!: string @want("a date in quotes, such as \"2027-03-31\"")
}

// Prices are in US dollars, and hold for every region.
#Prices: {
	// asOf is when they were looked up, which previews show. Default: the date of
	// muster's own prices.
	asOf?: string @want("a date in quotes, such as \"2027-03-31\" or \"2027-03\"")
	// machines holds the hourly price of one machine, by type. Default: list
	// prices.
	machines?: [#Name]: #MachinePrices
	// disks holds the monthly price of one GiB, by disk type. Default: list prices.
	disks?: [#DiskType]: #Price
	// filestore holds the monthly price of one GiB, by tier. Default: list prices.
	filestore?: [#Tier]: #Price
	// lustre holds the monthly price of one GiB, by throughput in quotes. Default:
	// list prices.
	lustre?: [#Throughput]: #Price
}

// MachinePrices are the hourly prices of one machine, by capacity model.
#MachinePrices: {
	// on-demand is also the price of a head or a login node. Default: the list
	// price.
	"on-demand"?: #Price
	// spot is its price as a Spot machine. Default: the list price.
	spot?: #Price
	// flex-start is its price with Flex-start. Default: the list price.
	"flex-start"?: #Price
	// reservation is its price in a reservation. Default: the on-demand price.
	reservation?: #Price
	// 1y is its price under a commitment of one year. Default: the list price.
	"1y"?: #Price
	// 3y is its price under a commitment of three years. Default: the list price.
	"3y"?: #Price
}
