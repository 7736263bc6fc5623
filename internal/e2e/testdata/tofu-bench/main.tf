# The machines of a muster pool, the plain OpenTofu way.
terraform {
  required_providers {
    google = { source = "registry.terraform.io/hashicorp/google" }
  }
}

variable "sandbox" {
  type = string
}

variable "machines" {
  type = number
}

provider "google" {
  project                 = "acme-tofu"
  region                  = "us-central1"
  zone                    = "us-central1-a"
  access_token            = "dummy"
  compute_custom_endpoint = "${var.sandbox}/compute/v1/"
}

resource "google_compute_network" "net" {
  name                    = "net"
  auto_create_subnetworks = false
}

resource "google_compute_subnetwork" "sub" {
  name          = "sub"
  network       = google_compute_network.net.id
  ip_cidr_range = "10.0.0.0/16"
}

resource "google_compute_instance" "gpu" {
  count        = var.machines
  name         = format("lab-gpu-%03d", count.index + 1)
  machine_type = "g2-standard-24"
  labels       = { pool = "gpu" }
  boot_disk {
    initialize_params {
      image = "projects/debian-cloud/global/images/family/debian-12"
      type  = "pd-balanced"
    }
  }
  network_interface {
    subnetwork = google_compute_subnetwork.sub.id
  }
  scheduling {
    on_host_maintenance = "TERMINATE"
  }
}
