terraform {
  required_providers {
    google = { source = "registry.terraform.io/hashicorp/google" }
  }
}

variable "sandbox" {
  type = string
}

provider "google" {
  project                   = "acme-ml"
  region                    = "us-central1"
  zone                      = "us-central1-a"
  access_token              = "dummy"
  compute_custom_endpoint   = "${var.sandbox}/compute/v1/"
  storage_custom_endpoint   = "${var.sandbox}/storage/v1/"
  filestore_custom_endpoint = "${var.sandbox}/v1/"
}

resource "google_compute_network" "net" {
  name                    = "net"
  auto_create_subnetworks = false
  mtu                     = 8896
}

resource "google_compute_subnetwork" "sub" {
  name                     = "sub"
  network                  = google_compute_network.net.id
  ip_cidr_range            = "10.7.0.0/24"
  private_ip_google_access = true
}

resource "google_compute_firewall" "ssh" {
  name          = "ssh"
  network       = google_compute_network.net.id
  source_ranges = ["35.235.240.0/20"]
  allow {
    protocol = "tcp"
    ports    = ["22"]
  }
}

resource "google_compute_instance" "vm" {
  name         = "vm"
  machine_type = "n2-standard-4"
  labels       = { team = "vision" }
  boot_disk {
    initialize_params {
      image = "projects/debian-cloud/global/images/family/debian-12"
    }
  }
  network_interface {
    subnetwork = google_compute_subnetwork.sub.id
  }
}

resource "google_storage_bucket" "data" {
  name                        = "acme-data"
  location                    = "US-CENTRAL1"
  uniform_bucket_level_access = true
}

resource "google_filestore_instance" "home" {
  name     = "home"
  location = "us-central1-a"
  tier     = "BASIC_HDD"
  file_shares {
    name        = "home"
    capacity_gb = 1024
  }
  networks {
    network = google_compute_network.net.name
    modes   = ["MODE_IPV4"]
  }
}

data "google_compute_subnetworks" "all" {
  depends_on = [google_compute_subnetwork.sub]
}

data "google_compute_networks" "all" {
  depends_on = [google_compute_network.net]
}

# google_storage_buckets is left out, since it ignores storage_custom_endpoint.
output "listed" {
  value = concat(
    data.google_compute_networks.all.networks,
    data.google_compute_subnetworks.all.subnetworks[*].ip_cidr_range,
  )
}
