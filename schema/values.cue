package schema

#Model:    "on-demand" | "spot" | "flex-start" | "reservation"
#Tier:     "BASIC_HDD" | "BASIC_SSD" | "HIGH_SCALE_SSD" | "ZONAL" | "REGIONAL" | "ENTERPRISE" | "STANDARD" | "PREMIUM"
#DiskType: "pd-standard" | "pd-balanced" | "pd-ssd" | "pd-extreme" | "hyperdisk-balanced" |
	"hyperdisk-balanced-high-availability" | "hyperdisk-extreme" | "hyperdisk-ml" | "hyperdisk-throughput"

#Name: =~"^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$" @want("up to 63 lowercase letters, digits and hyphens, starting with a letter and not ending in a hyphen")

#SlurmName: =~"^[a-z][-_a-z0-9]{0,62}$" @want("up to 63 lowercase letters, digits, hyphens and underscores, starting with a letter")

#PartitionName: =~"^[A-Za-z0-9][-_A-Za-z0-9]{0,62}$" @want("up to 63 letters, digits, hyphens and underscores")

#AccountName: =~"^[a-z_][-_.a-z0-9]{0,31}$" @want("up to 32 lowercase letters, digits, dots, hyphens and underscores, starting with a letter")

#KeyLabel: =~"^[^\\pC]{1,128}$" @want("up to 128 characters on one line")

#LabelKey: =~"^[-_./\\pL\\pN]+$" @want("a label's key: letters, digits, hyphens and underscores, and for Kubernetes dots and a slash")

#LabelValue: =~"^[-_.\\pL\\pN]*$" @want("up to 63 letters, digits, hyphens and underscores, and for Kubernetes dots, in quotes")

#Address: =~"^[A-Za-z0-9][-_.A-Za-z0-9]{0,252}$" @want("a host's name, IPv4 address or alias in your SSH config, with no user and no port")

#Addresses: =~"^[A-Za-z0-9][-_.,A-Za-z0-9\\[\\]]{0,999}$" @want("a host's name or IPv4 address, or a range such as \"gpu-[01-16]\", with no user and no port")

#Zone: =~"^[a-z]+-[a-z]+[0-9]+-[a-z][a-z0-9]*$" @want("a zone, such as \"us-central1-a\"")

#Project: =~"^([-.a-z0-9]+:)?[a-z]([-a-z0-9]{0,28}[a-z0-9])?$" @want("a project ID, such as \"acme-ml\"")

#ServiceAccount: =~"^[a-z0-9][-a-z0-9]*@[a-z0-9][-.a-z0-9]*\\.gserviceaccount\\.com$" @want("the email of a service account, such as \"cluster-nodes@acme-ml.iam.gserviceaccount.com\"")

#SlurmVersion: =~"^([0-9]{2}\\.[0-9]{2}\\.[0-9]{1,2}|distribution)$" @want("a release of Slurm in quotes, such as \"25.11.4\", or \"distribution\"")

#Variable: =~"^[A-Z][_A-Z0-9]{0,62}$" @want("up to 63 capitals, digits and underscores, starting with a letter")

#Secret: =~"^projects/[-.:a-z0-9]+/secrets/[-_A-Za-z0-9]{1,255}(/versions/(latest|[0-9]+))?$" @want("the name of a secret in Secret Manager, projects/PROJECT/secrets/NAME, and never its value")

#Word: =~"^[-_a-z0-9]*$" @want("lowercase letters, digits, hyphens and underscores")

#MachineTypeName: string @want("the name of a machine type, such as \"a3-highgpu-8g\"")

#Image: string @want("an image, such as \"projects/P/global/images/family/NAME\"")

#Day: "mon" | "tue" | "wed" | "thu" | "fri" | "sat" | "sun"

#Clock: =~"^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$" @want("a time of day in quotes, such as \"18:00\"")

#Duration: string @want("a duration in quotes, such as \"90m\", \"72h\" or \"7d\"")

#Script: string @want("the text of a script in quotes, up to 64 KiB")

#Allowance: int & >=0 & <=50000 | =~"^([0-9]{1,4}|[1-4][0-9]{4}|50000|([0-9]{1,2}|100)%)$" @want("a whole number of machines, such as 3, or a share up to \"100%\", such as \"10%\"")

#GPULimit: int & >=1 & <=1000000 @want("a whole number from 1 to 1000000")

#Moment: string @want("a time in quotes, such as \"2027-03-01T18:00:00Z\", \"2027-03-01T18:00\" or \"2027-03-01\"")

#TypePattern: =~"^[A-Za-z0-9*]([-A-Za-z0-9* ]{0,61}[A-Za-z0-9*])?$" @want("a machine type or family, such as \"a3-highgpu-8g\", \"A3 Ultra\" or \"n2-*\"")

#Budget: int & >=1 & <=1000000000000 @want("a whole number of US dollars a month, 1 or more")

#Price: number & >0 & <=1000000 @want("a number of US dollars above 0, such as 0.17")

#MTU: int & >=1300 & <=8896 @want("a whole number from 1300 to 8896")

#Xid: =~"^[1-9][0-9]{0,2}$" @want("an Xid's code in quotes, such as \"79\"")

#URL: =~"^https?://[^\\s\\pC@/?#]+(/[^\\s\\pC]*)?$" @want("an http or https URL with no user or password in it")

#Throughput: =~"^(125|250|500|1000)$" @want("\"125\", \"250\", \"500\" or \"1000\"")

#Count: int & >=0 & <=50000 @want("a whole number from 0 to 50000")

#Positive: int & >=1 & <=1Gi @want("a whole number from 1 to 1073741824")

#ID: int & >=1000 & <=2147483647 @want("a whole number from 1000 to 2147483647 (lower ones are the system's)")

#Email: =~"^[^\\s\\pC@:,]+@[^\\s\\pC@:,]+$" @want("an address such as \"ada@example.com\"")

#Role: "viewer" | "operator" | "admin"
